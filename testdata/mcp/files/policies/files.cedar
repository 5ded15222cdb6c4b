@id("erin-works-in-ops")
@constraints("{\"path\": {\"under\": \"/srv/ops\"}}")
permit (principal == User::"erin", action in [Action::"read_text_file", Action::"files.write"], resource);

@id("writes-need-approval")
@approval("files.authorize")
forbid (principal, action == Action::"files.write", resource);

@id("dana-approves")
permit (principal == User::"dana", action == Action::"files.authorize", resource);
