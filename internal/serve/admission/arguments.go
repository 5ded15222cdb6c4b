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

	Images      []string `json:"images,omitzero"`
	Privileged  *bool    `json:"privileged,omitzero"`
	HostPath    *bool    `json:"host_path,omitzero"`
	HostNetwork *bool    `json:"host_network,omitzero"`

	Replicas  *int64            `json:"replicas,omitzero"`
	Labels    map[string]string `json:"labels,omitzero"`
	OldLabels map[string]string `json:"old_labels,omitzero"`
	Command   *string           `json:"command,omitzero"`
	Changed   []string          `json:"changed,omitzero"`

	Hash string `json:"hash"`
}

// pods sum up all the pods that an object holds, and the settings of pods that stand elsewhere in it.
type pods struct {
	// found is set if the object has containers.
	found                             bool
	images                            []string
	privileged, hostPath, hostNetwork bool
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
	p := pods{images: []string{}}
	if p.add(object); p.found {
		slices.Sort(p.images)
		a.Images = slices.Compact(p.images)
	}
	a.Privileged, a.HostPath, a.HostNetwork = p.known(p.privileged), p.known(p.hostPath), p.known(p.hostNetwork)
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

// add takes in each pod's spec in v. It knows one by its containers and not by its
// place, so it also finds those in custom resources. Their operators often supply
// the containers, so a setting that reaches the node counts without any.
func (p *pods) add(v value.Value) {
	for _, item := range v.Items {
		p.add(item)
	}
	if v.Kind != value.Object {
		return
	}
	containers := containersOf(v)
	isPod := len(containers) > 0
	// Outside a pod, the text "true" is data, such as a label's or a ConfigMap's.
	isTrue := func(setting value.Value) bool { return setting.Text == "true" && (isPod || setting.Kind == value.Bool) }
	addImage := func(image value.Value) {
		if isPod && image.Kind == value.String {
			p.images = append(p.images, image.Text)
		}
	}
	p.found, p.hostNetwork = p.found || isPod, p.hostNetwork || isTrue(v.Get("hostNetwork"))
	for _, holder := range append(containers, v) {
		security := holder.Get("securityContext")
		p.privileged = p.privileged || isTrue(security.Get("privileged")) || isTrue(security.Get("windowsOptions").Get("hostProcess"))
		addImage(holder.Get("image"))
	}
	for _, volume := range v.Get("volumes").Items {
		p.hostPath = p.hostPath || volume.Get("hostPath").Kind > value.Null
		addImage(volume.Get("image").Get("reference"))
	}
}

// known returns a setting, or nil if it is off and there are no containers to say so.
func (p *pods) known(setting bool) *bool {
	if !setting && !p.found {
		return nil
	}
	return &setting
}

func containersOf(spec value.Value) (all []value.Value) {
	for _, name := range []string{"containers", "initContainers", "ephemeralContainers"} {
		if list := spec.Get(name); list.Kind == value.Array {
			all = append(all, list.Items...)
		}
	}
	return all
}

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
