# The tokens are the words agent, approver, executor and lapsed.
version: 1
tokens:
  - principal: User::"alice"
    may: propose
    parents: [Role::"support", Team::"eu"]
    attributes: {tenant: acme, level: 3}
    sha256: d4f0bc5a29de06b510f9aa428f1eedba926012b591fef7a518e776a7c9bd1824
  - principal: User::"dana"
    may: vote
    expires: 2130-01-31T00:00:00Z
    sha256: 7a023df6bf29324d9c2dd30086dc8aca140029e59a353152e05480d132d6ed85
  - principal: Service::"payments"
    may: spend
    tools: [issue_refund]
    sha256: 8fba13dab71d6fdd8a9b9db1f06e81315dfbfd69167b6097f724604db3c91cdf
  - principal: User::"bob"
    may: vote
    expires: 1999-01-31T00:00:00Z
    sha256: 96b14e09c5b2c89610075ea5622d9ada743bb26af39e7ac1735d338501b5c883
