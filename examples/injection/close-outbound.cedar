@id("private-data-and-untrusted-text-close-outbound-tools")
forbid (principal, action in [Action::"send_mail", Action::"fetch_page"], resource)
when { context.run.untrusted && context.run.completed.contains("read_file") };
