// Who may look at orders. Nothing is allowed unless a permit says so, and a
// forbid always wins.

@id("anyone-signed-in-may-see-desk-status")
permit (principal, action == Action::"desk_status", resource);

// @constraints is a ceiling: it binds everybody whom this permit lets in.
@id("support-may-search")
@constraints("{\"limit\": {\"maximum\": 100}}")
permit (principal in Role::"support", action == Action::"orders.search", resource == Tool::"orders");

@id("support-may-brief")
permit (principal in Role::"support", action == Action::"orders.brief", resource == Tool::"orders");

// brief_orders calls summarize_orders, and that call is decided too.
@id("support-may-summarize")
permit (principal in Role::"support", action == Action::"orders.summarize", resource == Tool::"orders");

@id("auditor-may-export")
permit (principal in Role::"auditor", action == Action::"orders.export", resource == Tool::"orders");

@id("no-pdf-exports")
forbid (principal, action == Action::"orders.export", resource)
when { context.args.fmt == "pdf" };

// A user is in the project through their team and its division.
@id("project-members-may-read-project-orders")
permit (principal in Project::"orders-eu", action == Action::"orders.read", resource in Project::"orders-eu");
