package wire

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/internal/safetext"
	"github.com/bridle/bridle/model"
)

const maxReason = 1000

// keyLike matches keys that are not ours, such as one that a gateway used.
var keyLike = regexp.MustCompile(`\bsk-[\w*-]{8,}|\bBearer [\w.~+/=-]{16,}`)

func scrubber(key string) func(string) string {
	return func(s string) string {
		if key != "" {
			quoted, _ := json.Marshal(key)
			for _, form := range []string{key, url.QueryEscape(key), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(key, "/", `\/`)} {
				s = strings.ReplaceAll(s, form, "[key]")
			}
		}
		return keyLike.ReplaceAllString(s, "[key]")
	}
}

// Broken is the failure of a reply that did not arrive whole.
func Broken(reason string) *model.Error {
	return &model.Error{Class: model.ErrTransient, Reason: reason}
}

// Rejected is the failure of a request that can never succeed as it is.
func Rejected(reason string) *model.Error {
	return &model.Error{Class: model.ErrRejected, Reason: reason}
}

// Explain turns any failure into one that is fit to log: it is classed, and its
// reason is one short line with no key in it.
func (s *Sender) Explain(err error) *model.Error {
	var e model.Error
	if classed, ok := errors.AsType[*model.Error](err); ok {
		e = *classed
	} else {
		e = *Failure(0, err.Error())
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
			e.Class = model.ErrRejected
		}
	}
	e.Model, e.Reason = s.Name, strings.Join(strings.Fields(s.scrub(e.Reason)), " ")
	if len(e.Reason) > maxReason {
		e.Reason = strings.ToValidUTF8(e.Reason[:maxReason], "") + "…"
	}
	e.Reason = safetext.Line(e.Reason)
	return &e
}

// Failure classes a provider's error, given as the JSON of its "error" member
// or as plain text. The status is 0 if the error came inside a 200.
func Failure(status int, detail string) *model.Error {
	var e struct {
		Message  string
		Type     string
		Code     json.RawMessage
		Metadata struct {
			Raw       json.RawMessage
			Limit     string `json:"limit_source"`
			Remedy    string `json:"remedy_hint"`
			Reasons   []string
			ErrorType string `json:"error_type"`
			Provider  string `json:"provider_name"`
		}
	}
	_ = json.Unmarshal([]byte(detail), &e) // whatever fits is used
	code := unquote(e.Code)
	if n, err := strconv.Atoi(code); err == nil && status == 0 && n >= 400 && n < 600 {
		status = n
	}
	reason := cmp.Or(e.Message, unquote([]byte(detail)), http.StatusText(status), "no reason was given")
	if raw := unquote(e.Metadata.Raw); raw != "" && e.Message != "" {
		reason += ": " + strings.TrimPrefix(e.Metadata.Provider+": ", ": ") + raw
	}
	if len(e.Metadata.Reasons) > 0 {
		reason += " (flagged for " + strings.Join(e.Metadata.Reasons, ", ") + ")"
	}
	words := strings.ReplaceAll(strings.ToLower(reason+" "+code+" "+e.Type+" "+e.Metadata.ErrorType), "_", " ")
	if e.Metadata.Remedy != "" {
		reason += " (" + e.Metadata.Remedy + ")"
	}
	return &model.Error{Class: cmp.Or(coded(e.Metadata.Limit), coded(e.Metadata.ErrorType), class(status, words)), Status: status, Reason: reason}
}

// coded returns the class of those codes of OpenRouter's whose status misleads.
func coded(code string) error {
	switch code {
	case "openrouter_in_flight_budget": // a 402 that passes once other requests have settled
		return model.ErrRate
	case "openrouter_key_limit", "openrouter_workspace_budget", "openrouter_guardrail_budget", "token_limit_exceeded":
		return model.ErrCredit
	case "refusal":
		return model.ErrContentFilter
	}
	return nil
}

// class goes by the status where that is unambiguous, and otherwise by the words.
func class(status int, words string) error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(words, p) })
	}
	switch {
	case status == http.StatusUnauthorized:
		return model.ErrAuthentication
	case status == http.StatusPaymentRequired, says("insufficient quota", "insufficient credits", "key limit exceeded", "credit balance"):
		return model.ErrCredit
	case status == http.StatusTooManyRequests:
		return model.ErrRate
	case status == http.StatusRequestEntityTooLarge,
		says("context length", "context window", "context size", "context limit", "prompt is too long", "prompt too long", "input is too long", "input token count"):
		return model.ErrContextTooLong
	case status < 500 && says("flagged", "moderation", "content filter", "content policy", "content management policy", "prohibited content", "request blocked"):
		return model.ErrContentFilter
	case status == http.StatusForbidden, status == 0 && says("invalid api key", "authentication"):
		return model.ErrAuthentication
	case status == 0 && says("rate limit"):
		return model.ErrRate
	case status == 0 && says("invalid request"):
		return model.ErrRejected
	case status == 0, status == http.StatusRequestTimeout, status >= 500:
		return model.ErrTransient
	}
	return model.ErrRejected
}

// unquote returns the text of a JSON string, nothing for null, and anything else as it is.
func unquote(raw []byte) string {
	var s string
	if json.Unmarshal(raw, &s) != nil {
		return strings.TrimSpace(string(raw))
	}
	return s
}
