package admission

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/internal/base/value"
)

// maxDepth is above what the schemas in custom resource definitions reach.
const maxDepth = 256

// A change is all that a request would do, less what the API server fills in
// differently each time that the same command is sent.
type change struct {
	// before is absent for what is created, and after for what is deleted.
	before, after value.Value
	// options are those of a deletion, or the scheme and port of a proxy.
	options value.Value
	// secret is set if the object holds credentials.
	secret bool
	dryRun bool
}

func readChange(r *request) (*change, error) {
	c := &change{dryRun: r.DryRun, secret: r.on("secrets") || r.Kind.Kind == "TokenReview"}
	var err error
	read := func(name string, text jsontext.Value) value.Value {
		v, cause := value.Parse(string(text), maxDepth)
		if errors.Is(cause, value.ErrTooDeep) {
			err = fmt.Errorf("in the review's %s, %w", name, cause)
		} else if v.Kind != value.Object {
			err = fmt.Errorf("the review's %s is missing or cannot be read", name)
		}
		remove(member(&v, "metadata"), "resourceVersion", "generation")
		return v
	}
	switch r.Operation {
	case "CREATE":
		c.after = read("object", r.Object)
		forgetAssigned(r, &c.after)
	case "UPDATE":
		c.before, c.after = read("oldObject", r.OldObject), read("object", r.Object)
		// Controllers move the status all the time. It counts only if this request alters it.
		if c.before.Get("status").Equal(c.after.Get("status")) {
			remove(&c.before, "status")
			remove(&c.after, "status")
		}
		if r.SubResource == "scale" {
			spellZero(&c.before)
			spellZero(&c.after)
		}
	case "DELETE":
		c.before = read("oldObject", r.OldObject)
		remove(&c.before, "status")
		if r.Options.Kind() == '{' {
			c.options = read("options", r.Options)
			remove(&c.options, "apiVersion", "kind", "dryRun")
		}
	case "CONNECT":
		c.after = read("object", r.Object)
		if r.name() != r.Name {
			c.options = value.Value{Kind: value.Object, Names: []string{"target"}, Items: []value.Value{value.Str(r.Name)}}
		}
	default:
		return nil, fmt.Errorf("the operation %.40q is unknown", r.Operation)
	}
	if r.evicts() { // kubectl drain asks for its dry run in the body, where the review does not notice it
		options := member(&c.after, "deleteOptions")
		c.dryRun = c.dryRun || options.Get("dryRun").String() == `["All"]`
		remove(options, "dryRun")
	}
	remove(member(&c.before, "metadata"), "managedFields")
	remove(member(&c.after, "metadata"), "managedFields")
	return c, err
}

// spellZero writes in the replicas that a Scale leaves out when there are none.
func spellZero(scale *value.Value) {
	if scale.Kind == value.Object && scale.Get("spec").Get("replicas").Kind <= value.Null {
		remove(scale, "spec")
		spec := value.Value{Kind: value.Object, Names: []string{"replicas"}, Items: []value.Value{{Kind: value.Number, Text: "0"}}}
		scale.Names, scale.Items = append(scale.Names, "spec"), append(scale.Items, spec)
	}
}

// subject is the object as it would be or, if it is deleted, as it is.
func (c *change) subject() value.Value {
	if c.after.Kind == value.Absent {
		return c.before
	}
	return c.after
}

// hash identifies the change. It is keyed, so that a guess at a Secret's data cannot be checked against it.
func (c *change) hash(key []byte) string {
	whole := value.Value{Kind: value.Array, Items: []value.Value{c.before, c.after, c.options}}
	mac := hmac.New(sha256.New, key)
	// No value that a mask hashes under the same key starts with this byte, which is not UTF-8.
	mac.Write(whole.AppendCanonical([]byte{0xff}))
	return hex.EncodeToString(mac.Sum(nil))
}

// forgetAssigned takes out of a new object what the API server has chosen for it.
func forgetAssigned(r *request, object *value.Value) {
	metadata, spec := member(object, "metadata"), member(object, "spec")
	uid := metadata.Get("uid").Text
	remove(metadata, "uid", "creationTimestamp")
	switch {
	case r.Resource.Group == "batch" && r.Resource.Resource == "jobs":
		for _, labels := range []*value.Value{member(metadata, "labels"), member(spec, "selector", "matchLabels"), member(spec, "template", "metadata", "labels")} {
			for i := range labels.Items {
				if uid != "" && labels.Items[i].Text == uid {
					labels.Items[i].Text = "(its uid)"
				}
			}
		}
	case r.on("services") && !metadata.Get("managedFields").Blank():
		// An address or a port that the client chose is among the fields that it manages.
		managed := metadata.Get("managedFields").String()
		assigned := func(field string) bool { return !strings.Contains(managed, `"f:`+field+`"`) }
		if assigned("clusterIP") && assigned("clusterIPs") && spec.Get("clusterIP").Text != "None" {
			remove(spec, "clusterIP", "clusterIPs")
		}
		if assigned("nodePort") && assigned("healthCheckNodePort") {
			remove(spec, "healthCheckNodePort")
			for i, ports := 0, spec.Get("ports").Items; i < len(ports); i++ {
				remove(&ports[i], "nodePort")
			}
		}
	case r.on("pods"):
		renameTokenVolume(spec)
	}
}

// renameTokenVolume takes the random ending off the name of the volume that holds a pod's token.
func renameTokenVolume(spec *value.Value) {
	const prefix = "kube-api-access-"
	named := spec.Get("volumes").Items
	i := slices.IndexFunc(named, func(v value.Value) bool { return strings.HasPrefix(v.Get("name").Text, prefix) })
	if i < 0 {
		return
	}
	random := named[i].Get("name").Text
	lists := [][]value.Value{named}
	for _, container := range containersOf(*spec) {
		lists = append(lists, container.Get("volumeMounts").Items)
	}
	for _, list := range lists {
		for i := range list {
			if name := member(&list[i], "name"); name.Text == random {
				name.Text = prefix + "*"
			}
		}
	}
}

// member returns the part of v at a path, to be changed in place. If there is
// none, it returns an absent value that belongs to nothing.
func member(v *value.Value, path ...string) *value.Value {
	for _, name := range path {
		i := slices.Index(v.Names, name)
		if i < 0 {
			return new(value.Value)
		}
		v = &v.Items[i]
	}
	return v
}

func remove(object *value.Value, names ...string) {
	for _, name := range names {
		if i := slices.Index(object.Names, name); i >= 0 {
			object.Names, object.Items = slices.Delete(object.Names, i, i+1), slices.Delete(object.Items, i, i+1)
		}
	}
}
