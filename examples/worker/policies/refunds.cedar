@id("clerks-may-refund")
@budget("{\"sum\": \"amount\", \"max\": 100000, \"per\": \"24h\"}")
permit (principal in Role::"clerk", action == Action::"refund", resource);

@id("large-refunds-need-a-manager")
@approval("refund.authorize")
forbid (principal, action == Action::"refund", resource) when { context.args.amount > 100 };

@id("managers-authorize-refunds")
permit (principal in Role::"manager", action == Action::"refund.authorize", resource);
