version: 1
bounds:
  - id: staff-amount
    to: Role::"staff"
    action: [payments.send]
    argument: amount
    minimum: 1
    deny: [13]
    default: 10
    on_reject: refill
memberships:
  - member: User::"ann"
    in: Role::"staff"
    expires: 2999-01-01T00:00:00Z
