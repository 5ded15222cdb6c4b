package admission

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cedar-policy/cedar-go"
	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/authz"
)

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

var reviewType = typeMeta{"admission.k8s.io/v1", "AdmissionReview"}

// A request is as much of an AdmissionRequest as a decision needs.
type request struct {
	UID  string `json:"uid"`
	Kind struct {
		Group string `json:"group"`
		Kind  string `json:"kind"`
	} `json:"kind"`
	Resource struct {
		Group    string `json:"group"`
		Resource string `json:"resource"`
	} `json:"resource"`
	SubResource string `json:"subResource"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	Operation   string `json:"operation"`
	UserInfo    struct {
		Username string   `json:"username"`
		Groups   []string `json:"groups"`
	} `json:"userInfo"`
	Object    jsontext.Value `json:"object"`
	OldObject jsontext.Value `json:"oldObject"`
	Options   jsontext.Value `json:"options"`
	DryRun    bool           `json:"dryRun"`
}

type answer struct {
	typeMeta
	Response response `json:"response"`
}

type response struct {
	UID     string  `json:"uid"`
	Allowed bool    `json:"allowed"`
	Status  *status `json:"status,omitempty"`
}

// A status is a refusal, as the API server passes it on to its client.
type status struct {
	Code    int    `json:"code"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// readRequest returns a review's request, even with an error if it has a uid.
// No error quotes a value, which may be a Secret's.
func readRequest(body []byte) (*request, error) {
	var review struct {
		typeMeta
		Request request `json:"request"`
	}
	err := strictjson.Unmarshal(body, &review)
	r := &review.Request
	switch wrong, ok := errors.AsType[*strictjson.SemanticError](err); {
	case ok:
		err = fmt.Errorf("the review has a value of the wrong type at %.100q", wrong.JSONPointer)
	case err != nil:
		err = errors.New("the review is not valid JSON")
	case review.typeMeta != reviewType:
		err = fmt.Errorf("only an %s of %s is understood", reviewType.Kind, reviewType.APIVersion)
	case r.UID == "" || r.UserInfo.Username == "" || r.Kind.Kind == "" || r.Resource.Resource == "":
		err = errors.New("the review's request must have a uid, a user, a kind and a resource")
	}
	if r.UID == "" {
		return nil, err
	}
	return r, err
}

// on reports whether the request is for a resource of the core group.
func (r *request) on(resource string) bool {
	return r.Resource.Group == "" && r.Resource.Resource == resource
}

func (r *request) evicts() bool {
	return r.on("pods") && r.SubResource == "eviction" && r.Operation == "CREATE"
}

// name is that of the object. A proxy is asked for as NAME, NAME:PORT or SCHEME:NAME:PORT.
func (r *request) name() string {
	if r.Operation != "CONNECT" || r.SubResource != "proxy" {
		return r.Name
	}
	parts := strings.Split(r.Name, ":")
	return parts[max(0, len(parts)-2)]
}

// verb is what the request does. An eviction is sent as a creation, but deletes a pod.
func (r *request) verb() string {
	if r.evicts() {
		return "delete"
	}
	return strings.ToLower(r.Operation)
}

func (r *request) principal() authz.Principal {
	p := authz.User(r.UserInfo.Username)
	if account, ok := strings.CutPrefix(r.UserInfo.Username, "system:serviceaccount:"); ok {
		if namespace, name, ok := strings.Cut(account, ":"); ok {
			p.UID = cedar.NewEntityUID("ServiceAccount", cedar.String(namespace+"/"+name))
		}
	}
	for _, group := range r.UserInfo.Groups {
		p.Parents = append(p.Parents, cedar.NewEntityUID("Group", cedar.String(group)))
	}
	p.Labels = map[string]string{"review": r.UID}
	return p
}
