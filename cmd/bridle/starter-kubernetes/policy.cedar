// What agents may do in Kubernetes, within what RBAC lets them. Nothing is allowed
// unless a permit says so, and a forbid always wins. The agents here are the service
// accounts of the namespace "agents". tools.json lists what context.args has.

@id("agents-work-in-two-namespaces")
permit (
  principal in Group::"system:serviceaccounts:agents",
  action in [Action::"k8s.create", Action::"k8s.update", Action::"k8s.delete", Action::"k8s.connect"],
  resource
)
when { resource in [Namespace::"staging", Namespace::"production"] };

// A namespace is in itself, so the permit above reaches those two as well.
@id("agents-leave-access-alone")
@tell_model("Agents may not change namespaces, service accounts or roles.")
forbid (principal, action in [Action::"k8s.create", Action::"k8s.update", Action::"k8s.delete"], resource)
when {
  ["namespaces", "serviceaccounts"].contains(context.args.resource) ||
  context.args.group == "rbac.authorization.k8s.io"
};

// An object with no pod in it lacks these three arguments, unless it sets one.
@id("pods-stay-off-the-node")
@tell_model("A pod may not be privileged, or use the node's files or network.")
forbid (principal, action in [Action::"k8s.create", Action::"k8s.update"], resource)
when {
  (context.args has privileged && context.args.privileged) ||
  (context.args has host_path && context.args.host_path) ||
  (context.args has host_network && context.args.host_network)
};

// A forbid with @budget fires only when the budget would be passed. Each agent has its own.
@id("three-deletions-an-hour")
@budget("{\"max\": 3, \"per\": \"1h\"}")
forbid (principal, action == Action::"k8s.delete", resource);

// A forbid with @approval holds the change until somebody who has that action agrees.
@id("production-needs-a-person")
@approval("k8s.approve")
forbid (
  principal,
  action in [Action::"k8s.create", Action::"k8s.update", Action::"k8s.delete"],
  resource in Namespace::"production"
);

// What is done inside a pod is never put to policy.
@id("connections-need-a-person")
@approval("k8s.approve")
forbid (principal, action == Action::"k8s.connect", resource);

@id("operators-approve")
permit (principal in Role::"operator", action == Action::"k8s.approve", resource);
