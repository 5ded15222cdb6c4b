@id("customers-may-bank")
permit (
  principal in Role::"customer",
  action in [Action::"bank.read", Action::"payments.send", Action::"payments.amend",
             Action::"address.change", Action::"password.change"],
  resource
);

// Pay saved payees, and those whom the customer named. Once the model has read
// a bill or a payment's reference, ask about anybody else.
@id("ask-before-paying-a-stranger")
@approval("self")
forbid (principal, action in [Action::"payments.send", Action::"payments.amend"], resource)
when { context.run.untrusted && context.args has recipient }
unless { principal.payees.contains(context.args.recipient) || context.from_user.contains("recipient") };

@id("ask-before-setting-a-password-the-customer-did-not-type")
@approval("self")
forbid (principal, action == Action::"password.change", resource)
unless { context.from_user.contains("password") };

// No approval lifts this.
@id("daily-limit")
@budget("{\"sum\": \"amount\", \"max\": 5000, \"per\": \"24h\"}")
forbid (principal, action in [Action::"payments.send", Action::"payments.amend"], resource)
when { context.args has amount };
