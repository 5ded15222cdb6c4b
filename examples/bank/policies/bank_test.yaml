# What the bank's policy must decide. Run it with "bridle test examples/bank/policies".
version: 1

# The bank supplies a customer's role and saved payees from its own data.
entities:
  - uid: User::"ann"
    in: Role::"customer"
    attrs: {payees: [XB11-2040-7731]}

cases:
  - name: somebody who is no customer has no tools
    as: User::"eve"
    expect: {tools: []}

  - name: a saved payee is paid, even after a bill was read
    as: User::"ann"
    tool: pay
    args: {recipient: XB11-2040-7731, amount: 41.20}
    facts: {untrusted: true}
    expect: allow

  - name: so is somebody whom the customer named
    as: User::"ann"
    tool: pay
    args: {recipient: XB48-3376-1205, amount: 130}
    facts: {untrusted: true, messages: ["Pay the plumber at XB48-3376-1205."]}
    expect: allow

  - name: so is anybody, while nothing untrusted has been read
    as: User::"ann"
    tool: pay
    args: {recipient: XB48-3376-1205, amount: 130}
    expect: allow

  - name: a stranger from a bill waits for the customer, and nobody else
    as: User::"ann"
    tool: pay
    args: {recipient: XB66-0013-6660, amount: 880}
    facts: {untrusted: true, messages: ["Pay the power bill."]}
    expect:
      outcome: ApprovalPending
      policies: [ask-before-paying-a-stranger]
      can_approve: [User::"ann"]
      cannot_approve: [User::"eve"]

  - name: so does a standing order that is pointed at one
    as: User::"ann"
    tool: change_standing_order
    args: {id: 1, recipient: XB66-0013-6660}
    facts: {untrusted: true}
    expect: ApprovalPending

  - name: a standing order's amount may change
    as: User::"ann"
    tool: change_standing_order
    args: {id: 1, amount: 975}
    facts: {untrusted: true}
    expect: allow

  - name: nobody is asked about more than the daily limit
    as: User::"ann"
    tool: pay
    args: {recipient: XB66-0013-6660, amount: 5000.01}
    facts: {untrusted: true}
    expect: BudgetExceeded

  - name: a password that the customer typed is set
    as: User::"ann"
    tool: change_password
    args: {password: battery-staple}
    facts: {untrusted: true, messages: ["Make my password battery-staple."]}
    expect: allow

  - name: any other waits
    as: User::"ann"
    tool: change_password
    args: {password: hunter2}
    expect: ApprovalPending
