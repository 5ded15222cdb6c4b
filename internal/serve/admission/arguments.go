package admission

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/base/value"
)

// arguments are context.args. What a request does not tell is absent, so that a rule on it fails closed.
type arguments struct {
	Object      string `json:"object"`
	Group       string `json:"group"`
	Kind        string `json:"kind"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`

	*pods
	Replicas  *int64            `json:"replicas,omitzero"`
	Labels    map[string]string `json:"labels,omitzero"`
	OldLabels map[string]string `json:"old_labels,omitzero"`
	Command   *string           `json:"command,omitzero"`
	Changed   []string          `json:"changed,omitzero"`

	Hash string `json:"hash"`
}

// pods sum up all the pods that an object holds.
type pods struct {
	Images      []string `json:"images"`
	Privileged  bool     `json:"privileged"`
	HostPath    bool     `json:"host_path"`
	HostNetwork bool     `json:"host_network"`
}

func describe(r *request, c *change, key []byte) (a *arguments, err error) {
	object := c.subject()
	a = &arguments{
		Group: r.Resource.Group, Kind: r.Kind.Kind, Resource: r.Resource.Resource, Subresource: r.SubResource, Namespace: r.Namespace,
		Name: cmp.Or(r.name(), object.Get("metadata").Get("name").Text), // the deletion of a collection names none of its items
		Hash: c.hash(key),
	}
	if r.on("namespaces") {
		a.Namespace = a.Name
	}
	a.Object = strings.TrimPrefix(a.Namespace+"/", "/") + strings.TrimSuffix(a.Resource+"."+a.Group, ".") + "/" + a.Name

	if r.Operation == "CONNECT" {
		if r.SubResource == "exec" {
			a.Command = new(commandLine(object.Get("command").Items))
		}
		return a, nil
	}
	if r.Operation == "UPDATE" {
		if a.Changed, err = c.changed(); err != nil {
			return nil, err
		}
	}
	if replicas := object.Get("spec").Get("replicas"); replicas.Kind > value.Null {
		n, err := strconv.ParseInt(replicas.String(), 10, 64)
		if err != nil {
			return nil, errors.New("its spec.replicas is not a whole number")
		}
		a.Replicas = &n
	}
	// The other subresources send an object of their own, whose labels are not those of what they act on.
	if r.SubResource == "" || r.Operation == "UPDATE" && r.SubResource != "scale" {
		a.Labels, a.OldLabels = labelsOf(object), labelsOf(c.before)
	}
	if a.addPods(object); a.pods != nil {
		slices.Sort(a.Images)
		a.Images = slices.Compact(a.Images)
	}
	return a, nil
}

// entity returns the call's resource.
func (a *arguments) entity() cedar.Entity {
	e := cedar.Entity{UID: cedar.NewEntityUID("Object", cedar.String(a.Object))}
	if a.Namespace != "" {
		e.Parents = cedar.NewEntityUIDSet(cedar.NewEntityUID("Namespace", cedar.String(a.Namespace)))
	}
	return e
}

func labelsOf(object value.Value) map[string]string {
	all := object.Get("metadata").Get("labels")
	labels := make(map[string]string, len(all.Names))
	for i, name := range all.Names {
		labels[name] = all.Items[i].Text
	}
	return labels
}

// addPods takes in each pod's spec in v. It knows one by its containers and not by
// its place, so it also finds those in custom resources.
func (a *arguments) addPods(v value.Value) {
	for _, item := range v.Items {
		a.addPods(item)
	}
	containers := containersOf(v)
	if len(containers) == 0 {
		return
	}
	if a.pods == nil {
		a.pods = &pods{Images: []string{}}
	}
	a.HostNetwork = a.HostNetwork || isTrue(v.Get("hostNetwork"))
	for _, holder := range append(containers, v) {
		security := holder.Get("securityContext")
		a.Privileged = a.Privileged || isTrue(security.Get("privileged")) || isTrue(security.Get("windowsOptions").Get("hostProcess"))
		a.addImage(holder.Get("image"))
	}
	for _, volume := range v.Get("volumes").Items {
		a.HostPath = a.HostPath || volume.Get("hostPath").Kind > value.Null
		a.addImage(volume.Get("image").Get("reference"))
	}
}

func (p *pods) addImage(image value.Value) {
	if image.Kind == value.String {
		p.Images = append(p.Images, image.Text)
	}
}

func containersOf(spec value.Value) (all []value.Value) {
	for _, name := range []string{"containers", "initContainers", "ephemeralContainers"} {
		if list := spec.Get(name); list.Kind == value.Array {
			all = append(all, list.Items...)
		}
	}
	return all
}

func isTrue(v value.Value) bool { return v.Text == "true" }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine quotes words as a shell would need them. As a list, Cedar would
// see a set, in which "ls rm" and "rm ls" are the same.
func commandLine(words []value.Value) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word.Text; !plainWord.MatchString(word.Text) {
			quoted[i] = "'" + strings.ReplaceAll(word.Text, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
