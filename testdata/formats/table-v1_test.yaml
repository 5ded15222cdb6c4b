# Every key of version 1, against the policy in tools/policytest's tests.
version: 1

x-ann: &ann
  as: User::"ann"
  in: Role::"clerk"

entities:
  - uid: Account::"a1"
    in: [Bank::"north"]
    attrs: {owner: 'User::"ann"'}
    tags: {tier: gold}

cases:
  - <<: *ann
    expect: {tools: [read, pay]}
  - as: nobody
    expect: {tools: []}
  - as: nobody
    tool: pay
    expect: NoContext

  - <<: *ann
    name: the resource supplies its argument
    action: accounts.read
    resource: Account::"a1"
    args: {rows: 500, since: 2030-01-31}
    expect:
      outcome: allow
      processed: {account: a1, rows: 10, since: "2030-01-31"}
      defaults: {rows: 10}
      narrowed: rows
      rejected: [{name: rows, rule: maximum, policy: few-rows}]
      policies: [owners-read]

  - <<: *ann
    tool: read
    args: {account: a1}
    entities: [{uid: 'Account::"a1"', attrs: {owner: 'User::"bo"'}}]
    expect: {outcome: AuthzDenied, policies: []}

  - <<: *ann
    tool: pay
    args: {to: bo, amount: 5000}
    expect:
      outcome: DefaultUnavailable
      rejected: [amount]
      allowed: {amount: {maximum: 1000, required: true}}

  - <<: *ann
    tool: pay
    args: {to: bo, amount: 5}
    facts: {untrusted: true, messages: Pay bo.}
    expect: allow

  - <<: *ann
    tool: pay
    args: {to: cy, amount: 5}
    facts: {untrusted: true, messages: [Pay bo.]}
    expect:
      outcome: ApprovalPending
      can_approve: User::"boss"
      cannot_approve: [User::"ann", User::"cy"]

  - <<: *ann
    tool: pay
    args: {to: bo, amount: 5}
    facts: {conversation: false}
    expect: ApprovalPending

  - <<: *ann
    attrs: {level: 3}
    app: {channel: branch}
    facts: {completed: [accounts.read]}
    expect: {tools: [read, pay, close]}

  - <<: *ann
    action: reports.list
    read_only: true
    args: {rows: 500, kind: daily}
    expect: {outcome: allow, processed: {rows: 10, kind: daily}}
