package approval

import (
	"slices"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/trust"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// argumentOrigins says of each argument that has a value who chose it.
func (r *Request) argumentOrigins(t *tool.Tool, a *args.Args) map[string]string {
	origins := map[string]string{}
	for _, name := range a.Extra.Names {
		origins[name] = "model"
	}
	for i, arg := range t.Schema.Properties {
		switch {
		case a.Sources[i] == args.Omitted:
		case a.Sources[i] != args.Proposed:
			origins[arg.Name] = "default"
		case slices.Contains(r.FromUser, arg.Name), r.vouchedFor(arg.Name, arg.Schema, a.Values[i], trust.User):
			origins[arg.Name] = "user"
		case r.vouchedFor(arg.Name, arg.Schema, a.Values[i], trust.User, trust.Trusted):
			origins[arg.Name] = "trusted"
		default:
			origins[arg.Name] = "model"
		}
	}
	return origins
}

// vouchedFor reports whether the whole of every value in v has one of some origins, and so
// has every name that s does not declare. A trusted link inside a text says nothing of the text.
func (r *Request) vouchedFor(argument string, s *schema.Schema, v value.Value, origins ...trust.Origin) (vouched bool) {
	for i, item := range v.Items {
		part := s.Part(v, i)
		if part == nil || !r.vouchedFor(argument, part, item, origins...) ||
			v.Kind == value.Object && s.Index(v.Names[i]) < 0 && !r.vouchedFor(argument, s.Keys(), value.Str(v.Names[i]), origins...) {
			return false
		}
	}
	if len(v.Items) > 0 {
		return true
	}
	for _, o := range r.Origins {
		if o.Argument != argument || o.Value != v.Text {
			continue
		}
		if vouched = slices.ContainsFunc(origins, func(origin trust.Origin) bool { return origin.String() == o.Origin }); !vouched {
			break
		}
	}
	return vouched
}
