# Bounds limit the arguments that a user may pass, and give their defaults.
bounds:
  - id: alice-region
    to: User::"alice"
    action: orders.search
    argument: region
    allow: [eu, uk]
    default: eu

  - id: alice-limit
    to: User::"alice"
    action: orders.search
    argument: limit
    maximum: 50
    default: 10

  - id: alice-order-id
    to: User::"alice"
    action: refunds.issue
    argument: order_id
    pattern: "ord-[0-9]{4}"

  # A tool that writes refuses a rejected value, unless its bound says refill.
  - id: alice-amount
    to: User::"alice"
    action: refunds.issue
    argument: amount
    minimum: 1
    maximum: 750
    default: 50
    on_reject: refill

  - id: alice-refund-region
    to: User::"alice"
    action: refunds.issue
    argument: region
    allow: [eu, uk]
    default: eu
    on_reject: refill

  - id: bob-fmt
    to: User::"bob"
    action: orders.export
    argument: fmt
    deny: [xml]
    default: csv

  - id: dana-limit
    to: User::"dana"
    action: orders.search
    argument: limit
    default: 25

  - id: dana-region
    to: User::"dana"
    action: orders.search
    argument: region
    default: eu
