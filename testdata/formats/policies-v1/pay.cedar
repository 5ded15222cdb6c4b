@id("staff-pay")
@constraints("{\"amount\": {\"maximum\": 900, \"on_reject\": \"refill\"}}")
@obligations("partial:to")
permit (principal in Role::"staff", action == Action::"payments.send", resource is Account)
when { resource.tenant == principal.tenant };

@id("large-payments")
@approval("payments.authorize")
@quorum("2")
forbid (principal, action == Action::"payments.send", resource) when { context.args.amount > 500 };

@id("admins-authorize")
permit (principal in Role::"admin", action == Action::"payments.authorize", resource);

@id("daily")
@budget("{\"sum\": \"amount\", \"max\": 700, \"per\": \"24h\", \"by\": \"principal.tenant\", \"name\": \"payments\"}")
forbid (principal, action == Action::"payments.send", resource);
