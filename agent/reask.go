package agent

import (
	"context"
	"regexp"
	"strings"

	"github.com/bridle/bridle/model"
)

// fault says, in words for the model, why a reply without calls is no answer.
// It returns "" for an answer.
func (r *run[D]) fault(ctx context.Context, reply *model.Response) string {
	text := strings.TrimSpace(reply.Message.Text())
	switch {
	case text == "" && reply.Truncated:
		return "Your reply reached the token cap before it said anything. Be brief."
	case text == "":
		return "Your reply was empty. Call one of the tools offered, or answer the user."
	case (r.Tools != nil || r.typed != nil) && writesCall(text, r.request.Tools):
		return "You wrote a tool call as text, so nothing ran. Make a real call to one of the tools offered, or answer the user."
	case r.typed != nil && r.typed.accept(ctx, text) != nil:
		return answerByTool
	}
	return ""
}

// correct returns the messages that show a model its fault.
func correct(text, fault string) []model.Message {
	told := model.Message{Role: model.RoleUser, Parts: []model.Part{{Text: fault}}}
	if strings.TrimSpace(text) == "" {
		return []model.Message{told}
	}
	return []model.Message{{Role: model.RoleAssistant, Parts: []model.Part{{Text: text}}}, told}
}

var (
	// callMarkup is how chat templates mark a call, left in by a server that failed to
	// parse it, and how earlier calls are retold to a model that has no tools.
	callMarkup = regexp.MustCompile(`</?tool_(calls?|response)>|\[TOOL_CALLS\]|<function=|<function_calls?>|<\|python_tag\|>|<\|tool_call|<invoke name=|<｜tool▁call|(?m:^)\[Called [\w-]+ with \{`)
	// callArguments is the member that tells a call from other JSON with a name.
	callArguments = regexp.MustCompile(`"(arguments|parameters|args|input)"\s*:`)
	callName      = regexp.MustCompile(`"(?:name|tool|function)"\s*:\s*"([\w.-]+)"`)
)

// writesCall reports whether text is an attempt at a call, rather than an answer.
func writesCall(text string, offered []model.Tool) bool {
	if !strings.ContainsAny(text, "<[{(") {
		return false
	}
	if callMarkup.MatchString(text) {
		return true
	}
	bare, name := strings.TrimPrefix(unfence(text), "["), callName.FindStringSubmatch(text)
	isJSONCall := name != nil && callArguments.MatchString(text)
	if isJSONCall && strings.HasPrefix(bare, "{") && strings.Contains(text, `"arguments"`) {
		return true
	}
	for _, tool := range offered {
		rest, named := strings.CutPrefix(bare, tool.Name)
		if isJSONCall && name[1] == tool.Name || named && strings.HasPrefix(rest, "(") && strings.HasSuffix(strings.TrimSuffix(rest, "]"), ")") {
			return true
		}
	}
	return false
}

// unfence returns what is inside a Markdown code block, if text is just one.
func unfence(text string) string {
	text = strings.TrimSpace(text)
	if _, inside, ok := strings.Cut(text, "\n"); ok && strings.HasPrefix(text, "```") && strings.HasSuffix(inside, "```") {
		return strings.TrimSpace(strings.TrimSuffix(inside, "```"))
	}
	return text
}
