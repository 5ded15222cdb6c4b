package agent

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// maxAttachedBytes limits the images and documents of one result, and the documents of one Attach.
const maxAttachedBytes = 20 << 20

// Attach adds PDF documents to the message that was just given to [Ask],
// [Conversation.Add] or [Conversation.AddUntrusted], or else sends them as a message
// of their own. Whoever hands it in, a document is not the user's own words, so it sets
// context.run.untrusted for good. After an error, nothing is attached.
func (c *Conversation) Attach(documents ...model.Document) error {
	var parts []model.Part
	room := maxAttachedBytes
	for _, d := range documents {
		if !isPDF(d.Data) {
			return fmt.Errorf("agent: the document %.80q is not a PDF file; give text to AddUntrusted, and a picture as an image", d.Name)
		}
		if room -= len(d.Data); room < 0 {
			return fmt.Errorf("agent: with %.80q, the documents pass the limit of %d bytes", d.Name, maxAttachedBytes)
		}
		d.Name = strings.ToValidUTF8(d.Name, "\uFFFD")
		parts = append(parts, model.Part{Document: &d})
	}
	if parts != nil {
		c.attach(parts)
	}
	return nil
}

// isPDF looks for the header where readers do.
func isPDF(data []byte) bool { return bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-")) }

func (c *Conversation) attach(parts []model.Part) {
	if c.busy.Load() {
		c.later = append(c.later, func() { c.attach(parts) })
		return
	}
	if n := len(c.s.History); n == 0 || c.s.History[n-1].Role != model.RoleUser {
		c.AddUntrusted("A document is attached.")
	}
	c.distrust()
	last := &c.s.History[len(c.s.History)-1]
	last.Parts = slices.Concat(last.Parts, parts)
	c.s.Changes++
}

// shownParts returns what the model is shown of a result.
func (c *Conversation) shownParts(result *tools.Result) []model.Part {
	parts, room := keepIn(&c.spareParts, model.Part{Text: result.Text}), maxAttachedBytes
	for _, p := range result.Output.Parts {
		switch {
		case p.IsText() || result.Err != nil:
			continue
		case p.Image != nil:
			room -= len(p.Image.Data)
		case isPDF(p.Document.Data):
			room -= len(p.Document.Data)
		default: // a provider would refuse the whole request
			p = model.Part{Text: fmt.Sprintf("The document %.80q is not a PDF file, and was left out.", p.Document.Name)}
		}
		if room < 0 {
			return append(parts, model.Part{Text: fmt.Sprintf("Images and documents past the limit of %d bytes were left out.", maxAttachedBytes)})
		}
		parts = append(parts, p)
	}
	return parts
}
