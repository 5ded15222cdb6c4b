// Who may move money.

@id("support-may-issue-refunds")
permit (principal in Role::"support", action == Action::"refunds.issue", resource == Tool::"refunds");

@id("refunds-above-the-desk-limit-need-an-admin")
forbid (principal, action == Action::"refunds.issue", resource)
when { context.args.amount > 1000 }
unless { principal in Role::"admin" };

@id("no-large-cross-region-refunds")
forbid (principal, action == Action::"refunds.issue", resource)
when { context.args.amount > 200 && context.args.region != "eu" };

@id("admins-may-approve-refunds")
permit (principal in Role::"admin", action == Action::"refunds.approve", resource == Tool::"refunds");
