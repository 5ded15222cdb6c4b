package tools

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/model"
)

// report words a result for the model.
func (o *SetOptions) report(r *Result) {
	var buffer [512]byte
	text, decision, guidance := append(object(buffer[:0]), '{'), r.Decision, ""
	var start, end int
	addEnvelope := func() {
		text = text.key("_authz")
		start = len(text)
		text = o.Verbosity.envelope(text, decision, guidance)
		end = len(text)
	}
	if r.Err == nil && changed(decision) { // what policy changed is said first
		addEnvelope()
	}
	switch err := r.Err.(type) { //nolint:errorlint // dispatch sets Err to one of these, unwrapped
	case *authz.RefusedError:
		if decision = err.Decision; decision != r.Decision {
			guidance = "This refusal is of a call that " + r.Decision.Tool + " made, which may already have done other work."
		}
		text = text.text("error", string(decision.Refusal)).text("detail", decision.Detail)
	case *FailedError:
		name, detail := o.describe(err)
		text = text.text("error", name).text("detail", clip(detail, o.MaxResultBytes))
	default:
		text = o.served(text, r.Output.told())
	}

	if end == 0 && !o.Verbosity.silent(decision) {
		addEnvelope()
	}
	r.Text = string(append(text, '}'))
	r.Envelope = r.Text[start:end]
}

// served appends the members that stand for a tool's result.
func (o *SetOptions) served(text object, result []byte) object {
	switch afterOurs := len(text) > len("{"); {
	case len(result) > o.MaxResultBytes:
		kept := clip(string(result[:o.MaxResultBytes]), o.MaxResultBytes)
		note := fmt.Sprintf("The result took %d bytes, and was cut to its first %d. Ask for less.", len(result), len(kept))
		return text.text("result", kept).text("truncated", note)
	case result[0] == '{' && !hasEnvelope(result, afterOurs):
		if afterOurs && len(result) > len("{}") {
			text = append(text, ',')
		}
		return append(text, result[1:len(result)-1]...)
	default:
		return text.raw("result", result)
	}
}

// hasEnvelope reports whether an object has its own _authz member, however
// spelled, which must not pass for ours. If it comes after ours, its case counts for
// nothing, since encoding/json ignores case and keeps the last.
func hasEnvelope(object []byte, afterOurs bool) bool {
	if !bytes.Contains(object, []byte(`"_`)) && !bytes.Contains(object, []byte(`\u`)) {
		return false
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return true
	}
	for name := range members {
		if name == "_authz" || afterOurs && strings.EqualFold(name, "_authz") {
			return true
		}
	}
	return false
}

// clip returns as much of s as fits in limit bytes once quotes are escaped.
func clip(s string, limit int) string {
	for i := range len(s) {
		if s[i] == '"' || s[i] == '\\' {
			limit--
		}
		if i >= limit {
			s = s[:i]
			break
		}
	}
	return strings.ToValidUTF8(s, "")
}

func (o *SetOptions) describe(f *FailedError) (name, detail string) {
	switch {
	case errors.Is(f, authz.OutcomeUnknown):
		name, detail = string(authz.OutcomeUnknown), "The tool "+f.Tool+" did not finish, and may have taken effect. Do not call it again: check what happened, or tell the user."
	case errors.Is(f, authz.Cancelled):
		name, detail = string(authz.Cancelled), "The call to "+f.Tool+" was cancelled."
	case errors.Is(f, ErrTimeout):
		name, detail = "ToolFailed", "The tool "+f.Tool+" ran out of time."
	default:
		name, detail = "ToolFailed", "The tool "+f.Tool+" failed."
	}
	if told, ok := errors.AsType[toldError](f); o.ShowErrors {
		detail += " " + f.Err.Error()
	} else if ok {
		detail += " " + told.Error()
	}
	return name, detail
}

// value returns the result as JSON: the structured result, else its text.
func (o Output) value() []byte {
	if len(o.JSON) > 0 {
		return o.JSON
	}
	if text := (model.Message{Parts: o.Parts}).Text(); text != "" {
		return value.AppendString(nil, text)
	}
	return []byte("{}")
}

// told returns all that the result says, once, as JSON. Its images and documents go beside that.
func (o Output) told() []byte {
	if len(o.JSON) == 0 || len(o.Parts) == 0 {
		return o.value()
	}
	var texts, images []string
	for _, p := range o.Parts {
		if p.IsText() {
			texts = append(texts, p.Text)
		} else if p.Image != nil && len(p.Image.Data) > 0 {
			images = append(images, `"`+base64.StdEncoding.EncodeToString(p.Image.Data)+`"`, `"[the attached image]"`)
		}
	}
	structured := o.JSON
	if images != nil {
		structured = []byte(strings.NewReplacer(images...).Replace(string(structured)))
	}
	if texts = value.Unsaid(texts, o.JSON); len(texts) == 0 {
		return structured
	}
	return append(object("{").raw("result", structured).text("text", strings.Join(texts, "\n")), '}')
}

func (o Output) size() int {
	n := len(o.JSON)
	for _, p := range o.Parts {
		if n += len(p.Text); p.Image != nil {
			n += len(p.Image.Data)
		} else if p.Document != nil {
			n += len(p.Document.Data)
		}
	}
	return n
}
