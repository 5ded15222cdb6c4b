# A bound limits an argument for a user, or for everyone in a group.
# Every bound that applies must hold, so adding one can only tighten.
bounds:
  - id: support-page-size
    to: Role::"support"
    action: orders.search
    argument: limit
    maximum: 50
    default: 10  # used when the model gives no limit, or too high a one

# Who is in which group. An application can also say so, from its sign-in.
# To delegate for a while, add an end, as in "expires: 2030-01-31T00:00:00Z".
memberships:
  - member: User::"alice"
    in: Role::"support"
  - member: User::"dana"
    in: Role::"admin"
  - member: Role::"admin"
    in: Role::"support"
