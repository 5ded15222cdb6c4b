@id("support-may-search")
@constraints("{\"limit\": {\"maximum\": 50}}")
permit (principal in Role::"support", action == Action::"orders.search", resource);

// The regions of each user are in grants.yaml.
@id("support-may-work-the-desk")
permit (
  principal in Role::"support",
  action in [Action::"tickets.read", Action::"orders.cancel", Action::"orders.report"],
  resource
);

// The resource is the export that the id names, so its owner comes from the
// desk's data, whatever the other arguments claim.
@id("owners-may-fetch-their-exports")
permit (principal, action == Action::"exports.fetch", resource is Export)
when { resource.owner == principal };
