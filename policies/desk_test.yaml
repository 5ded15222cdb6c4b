# What the desk's policy must decide. Run it with "bridle test policies".
version: 1

# The desk supplies its orders from its own data.
entities:
  - uid: Order::"ord-0003"
    in: Project::"orders-eu"

cases:
  - as: User::"alice"
    expect: {tools: [desk_status, brief_orders, search_orders, read_order, issue_refund]}

  - as: User::"bob"
    expect: {tools: [desk_status, export_orders]}

  - as: User::"dana"
    expect: {tools: [desk_status, brief_orders, search_orders, read_order, issue_refund, approve_refund]}

  - as: nobody
    expect: {tools: []}

  - name: flow 1, anybody signed in sees the desk's status
    as: User::"alice"
    tool: desk_status
    expect:
      outcome: allow
      processed: {}
      rejected: []

  - name: flow 2, support gets a briefing
    as: User::"alice"
    tool: brief_orders
    expect:
      outcome: allow
      processed: {}
      rejected: []

  - name: flow 3, omitted arguments take the user's defaults
    as: User::"alice"
    tool: search_orders
    expect:
      outcome: allow
      processed: {region: eu, limit: 10, status: open}
      defaults: {region: eu, limit: 10}
      rejected: []

  - name: flow 4, a region out of bounds gives way to the default
    as: User::"alice"
    tool: search_orders
    args: {region: cn, limit: 5}
    expect:
      outcome: allow
      processed: {region: eu, limit: 5, status: open}
      defaults: {region: eu}
      rejected: [{name: region, rule: allow-set, policy: alice-region}]
      narrowed: [region]

  - name: flow 5, a limit over the user's bound gives way to the default
    as: User::"alice"
    tool: search_orders
    args: {limit: 500, status: open}
    expect:
      outcome: allow
      processed: {region: eu, limit: 10, status: open}
      defaults: {region: eu, limit: 10}
      rejected: [{name: limit, rule: maximum, policy: alice-limit}]
      narrowed: [limit]

  - name: flow 6, the permit's ceiling binds an admin too
    as: User::"dana"
    tool: search_orders
    args: {limit: 500, status: open}
    expect:
      outcome: allow
      processed: {region: eu, limit: 25, status: open}
      defaults: {region: eu, limit: 25}
      rejected: [{name: limit, rule: maximum, policy: support-may-search}]
      narrowed: [limit]

  - name: flow 7, a project's member reads its order
    as: User::"alice"
    tool: read_order
    args: {order_id: ord-0003}
    expect:
      outcome: allow
      processed: {order_id: ord-0003}
      rejected: []

  - name: flow 8, another project's member does not
    as: User::"bob"
    tool: read_order
    args: {order_id: ord-0003}
    expect:
      outcome: AuthzDenied
      policies: []

  - name: flow 9, an auditor exports
    as: User::"bob"
    tool: export_orders
    args: {fmt: csv}
    expect:
      outcome: allow
      processed: {fmt: csv, scope: open}
      rejected: []

  - name: flow 10, the format defaults to the auditor's own
    as: User::"bob"
    tool: export_orders
    args: {scope: open}
    expect:
      outcome: allow
      processed: {fmt: csv, scope: open}
      defaults: {fmt: csv}
      rejected: []

  - name: flow 11, a denied format gives way to the default
    as: User::"bob"
    tool: export_orders
    args: {fmt: xml, scope: open}
    expect:
      outcome: allow
      processed: {fmt: csv, scope: open}
      defaults: {fmt: csv}
      rejected: [{name: fmt, rule: deny-set, policy: bob-fmt}]
      narrowed: [fmt]

  - name: flow 12, a call with no acceptable argument is refused
    as: User::"alice"
    tool: issue_refund
    args: {order_id: refund-me, amount: 900}
    expect:
      outcome: NoValidArguments
      rejected:
        - {name: order_id, rule: pattern, policy: alice-order-id}
        - {name: amount, rule: maximum, policy: alice-amount}
      allowed: [amount, order_id, region]

  - name: flow 13, nobody exports a pdf
    as: User::"bob"
    tool: export_orders
    args: {fmt: pdf}
    expect:
      outcome: AuthzDenied
      policies: [no-pdf-exports]

  - name: flow 14, an auditor may not search
    as: User::"bob"
    tool: search_orders
    expect:
      outcome: AuthzDenied
      policies: []

  - name: flow 15, a small refund in another region goes through
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-0007, amount: 100, region: uk}
    expect:
      outcome: allow
      processed: {order_id: ord-0007, amount: 100, region: uk}
      rejected: []

  - name: flow 16, a large one does not
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-0007, amount: 750, region: uk}
    expect:
      outcome: AuthzDenied
      policies: [no-large-cross-region-refunds]

  - name: flow 17, an amount over the bound gives way to the default, as its bound says
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-0007, amount: 900, region: eu}
    expect:
      outcome: allow
      processed: {order_id: ord-0007, amount: 50, region: eu}
      defaults: {amount: 50}
      rejected: [{name: amount, rule: maximum, policy: alice-amount}]
      narrowed: [amount]

  - name: flow 18, policy sees the proposal before it is narrowed
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-0007, amount: 5000, region: eu}
    expect:
      outcome: AuthzDenied
      policies: [refunds-above-the-desk-limit-need-an-admin]

  - name: flow 19, an admin may pass the desk's limit
    as: User::"dana"
    tool: issue_refund
    args: {order_id: ord-0007, amount: 5000, region: eu}
    expect:
      outcome: allow
      processed: {order_id: ord-0007, amount: 5000, region: eu}
      rejected: []

  - name: flow 20, a rejected order id has no default
    as: User::"alice"
    tool: issue_refund
    args: {order_id: refund-me, amount: 100, region: eu}
    expect:
      outcome: DefaultUnavailable
      rejected: [{name: order_id, rule: pattern, policy: alice-order-id}]
      allowed: [amount, order_id, region]

  - name: flow 21, an admin approves a refund
    as: User::"dana"
    tool: approve_refund
    args: {refund_id: rf-0002}
    expect:
      outcome: allow
      processed: {refund_id: rf-0002}
      rejected: []

  - name: flow 22, support does not
    as: User::"alice"
    tool: approve_refund
    args: {refund_id: rf-0002}
    expect:
      outcome: AuthzDenied
      policies: []

  - name: the briefing's nested call is permitted too
    as: User::"alice"
    tool: summarize_orders
    expect: {outcome: allow, policies: [support-may-summarize]}
