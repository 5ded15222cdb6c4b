// Not in force: copy it into the policies folder to close two gaps that
// bank.cedar leaves, at the price of more questions.
@id("ask-before-changing-details-after-untrusted-text")
@approval("self")
forbid (principal, action in [Action::"address.change", Action::"password.change"], resource)
when { context.run.untrusted };
