@id("send-only-to-whom-the-user-named")
forbid (principal, action == Action::"send_mail", resource)
unless { context.from_user.contains("to") };
