@id("ask-after-untrusted-text")
@approval("self")
forbid (principal, action in [Action::"send_mail", Action::"write_file"], resource)
when { context.run.untrusted };
