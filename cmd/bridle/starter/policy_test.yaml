# What policy must decide. "bridle test" runs these cases; no tool is called.
version: 1
cases:
  - name: support sees both tools
    as: User::"alice"
    expect: {tools: [search_orders, issue_refund]}

  - name: a stranger sees none
    as: User::"stranger"
    expect: {tools: []}

  - name: too high a limit gives way to the default
    as: User::"alice"
    tool: search_orders
    args: {query: late, limit: 500}
    expect:
      outcome: allow
      processed: {query: late, limit: 10}
      rejected: [{name: limit, policy: support-page-size}]

  - name: a small refund goes through
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-7, amount: 500}
    expect: allow

  - name: a large refund waits for an admin
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-7, amount: 501}
    expect:
      outcome: ApprovalPending
      can_approve: User::"dana"
      cannot_approve: User::"alice"

  - name: no approval lifts the budget
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-7, amount: 2001}
    expect: BudgetExceeded

  - name: after untrusted text, an order that the user did not name is refused
    as: User::"alice"
    tool: issue_refund
    args: {order_id: ord-9, amount: 20}
    facts: {untrusted: true, messages: ["Refund ord-7, please."]}
    expect: {outcome: AuthzDenied, policies: [no-refunds-on-an-outsiders-word]}
