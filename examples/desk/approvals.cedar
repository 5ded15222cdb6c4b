// The tour adds this file to the desk's policies, for one section.

@id("refunds-over-500-need-an-admin")
@approval("refunds.authorize")
forbid (principal, action == Action::"refunds.issue", resource)
when { context.args.amount > 500 };

@id("admins-authorize-refunds")
permit (principal in Role::"admin", action == Action::"refunds.authorize", resource);

@id("daily-refunds")
@budget("{\"sum\": \"amount\", \"max\": 1000, \"per\": \"24h\"}")
forbid (principal, action == Action::"refunds.issue", resource);
