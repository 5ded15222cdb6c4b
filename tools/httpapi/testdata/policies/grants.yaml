bounds:
  - id: support-regions
    to: Role::"support"
    action: refunds.issue
    argument: region
    allow: [eu, uk]
    default: eu
    on_reject: refill
