package mcpclient

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/serve/mcpwire"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// A block is one item of a result's content.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Data     string `json:"data"`
	Blob     string `json:"blob"`
	MIMEType string `json:"mimeType"`
	URI      string `json:"uri"`
	Resource *block `json:"resource"`

	// These describe a link. One that is not text does not cost the result.
	Name        any `json:"name"`
	Title       any `json:"title"`
	Description any `json:"description"`
}

// read makes a tool's output, or its failure, of the server's result.
func read(result json.RawMessage, filtered bool, secrets *secrets, relay *Relay) (tools.Output, error) {
	var r struct {
		Content    json.RawMessage `json:"content"`
		Structured json.RawMessage `json:"structuredContent"`
		IsError    bool            `json:"isError"`
		ResultType string          `json:"resultType"`
	}
	if err := decode(result, &r); err != nil || result[0] != '{' {
		return tools.Output{}, tools.Errorf("Its server's answer is not a tool's result (%w).", authz.OutcomeUnknown)
	}
	if r.ResultType != "" && r.ResultType != "complete" {
		return tools.Output{}, tools.Errorf("Its server asked for more input, which cannot be given here.")
	}

	var out tools.Output
	var blocks []block
	var err error
	if len(r.Content) > 0 && decode(r.Content, &blocks) != nil {
		err = tools.Errorf("The content of its server's answer cannot be read (%w).", authz.OutcomeUnknown)
		blocks = []block{{Type: "text", Text: string(r.Content)}} // a relay's client may be able to read it
	}
	for _, b := range blocks {
		out.Parts = append(out.Parts, b.part())
	}
	if string(r.Structured) != "null" {
		out.JSON = r.Structured
	}
	if filtered && !r.IsError && len(out.JSON) == 0 {
		if out.JSON = jsonIn(blocks); out.JSON == nil || err != nil {
			out.JSON, out.Parts = nil, nil // so a resource, a link or the list of blocks cannot be taken for the result
		}
	}
	switch {
	case r.IsError:
		texts := []string{model.Message{Parts: out.Parts}.Text()}
		if len(out.JSON) > 0 {
			texts = append(value.Unsaid(texts, out.JSON), string(secrets.within(out.JSON)))
		}
		err = cmp.Or(err, tools.Errorf("%s", secrets.Replace(strings.TrimSpace(strings.Join(texts, "\n")))))
		return tools.Output{}, &failure{error: err, result: secrets.within(result)}
	case relay != nil:
		if len(out.Parts) == 0 {
			out.Parts = []model.Part{{}} // the relay knows the output by its first part
		}
		relay.whole, relay.parts = result, &out.Parts[0]
	case err != nil:
		return tools.Output{}, err
	}
	return out, nil
}

// jsonIn returns the one text among blocks, if it is JSON, and otherwise nil.
func jsonIn(blocks []block) json.RawMessage {
	texts := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.Type != "text" })
	if len(texts) != 1 || !jsontext.Value(texts[0].Text).IsValid() {
		return nil
	}
	return json.RawMessage(texts[0].Text)
}

func (b block) part() model.Part {
	switch b.Type {
	case "text":
		return model.Part{Text: b.Text}
	case "image":
		if data, err := base64.StdEncoding.DecodeString(b.Data); err == nil && len(data) > 0 {
			return model.Part{Image: &model.Image{MediaType: b.MIMEType, Data: data}}
		}
	case "resource_link":
		text := "[a link to " + b.URI
		for _, words := range []any{b.Name, b.Title, b.Description} {
			if words, _ := words.(string); words != "" {
				text += "; " + words
			}
		}
		return model.Part{Text: text + "]"}
	case "resource":
		r := cmp.Or(b.Resource, new(block))
		switch data, err := base64.StdEncoding.DecodeString(r.Blob); {
		case r.MIMEType == mcpwire.PDF && err == nil && len(data) > 0:
			return model.Part{Document: &model.Document{Name: r.URI[strings.LastIndex(r.URI, "/")+1:], Data: data}}
		case r.Text != "":
			return model.Part{Text: r.Text}
		case r.URI != "":
			return model.Part{Text: fmt.Sprintf("[the resource %s, of the type %.80q, which has no text]", r.URI, r.MIMEType)}
		}
	}
	return model.Part{Text: fmt.Sprintf("[content of the type %.40q, which cannot be shown]", b.Type)}
}
