@id("ann-may-refund-up-to-100")
permit (principal == User::"ann", action == Action::"refund", resource)
when { context.args.amount <= 100 };
