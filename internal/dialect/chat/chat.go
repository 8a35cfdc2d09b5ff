// Package chat is the dialect of OpenAI's Chat Completions, and of the servers that imitate it.
package chat

import (
	"slices"
	"strings"

	"github.com/masu/masu/internal/dialect"
	"github.com/masu/masu/internal/dialect/openai"
	"github.com/masu/masu/internal/dialect/wire"
)

// Dialect is Chat Completions.
var Dialect = &dialect.Dialect{Name: "openai-chat", Scan: scan, Watch: openai.Watch(replyPaths), Count: count}

var (
	requestNames = wire.NamesOf(append([]string{
		"model", "messages", "stream", "stream_options", dialect.MaxTokens, dialect.MaxCompletionTokens, llamaCap,
		"n", "best_of", "n_cmpl", "tools", "functions", "response_format", "reasoning", "thinking", "prediction",
		"modalities", "audio", "service_tier", "cache_control", "background", "deferred", "extra_body", "providerOptions",
	}, openai.HostedOptions...)...)
	messageNames = wire.NamesOf("content", "audio", "images", "cache_control")
	streamNames  = wire.NamesOf("include_usage")
	vendorNames  = wire.ProtoNames("google", "gateway", "cachedContent", "thinkingConfig", "thinkingBudget", "models", "tools")
)

func scan(s *dialect.Scanner) {
	root := s.Offset()
	var caps []dialect.CapField
	var hasStreamOptions, asksForUsage bool
	var usage wire.Slot
	for name := range s.Members(requestNames) {
		switch name {
		case "model":
			s.ReadModel()
		case "messages":
			s.Each(func() { readMessage(s) })
		case "stream":
			s.Stream = s.Bool()
		case "stream_options":
			hasStreamOptions = true
			usage, asksForUsage = readStreamOptions(s)
		case dialect.MaxTokens, dialect.MaxCompletionTokens, llamaCap:
			caps = append(caps, s.ReadCap(name))
		default:
			readOption(s, name)
		}
	}
	s.Reach.CacheWrite = true // OpenAI writes to its cache unasked.
	placeCap(s, root, caps)
	if s.Stream && !asksForUsage && !s.Route.Server.NoStreamOptions {
		if !hasStreamOptions {
			usage = wire.Insert(s.Body(), root, `"stream_options":{"include_usage":`, "}")
		}
		s.AskForUsage(usage)
	}
}

// llamaCap overrides the other cap fields in llama.cpp.
const llamaCap = "n_predict"

var capKeys = map[string]string{
	dialect.MaxTokens:           `"` + dialect.MaxTokens + `":`,
	dialect.MaxCompletionTokens: `"` + dialect.MaxCompletionTokens + `":`,
}

// placeCap has every cap field that is in use lowered, and makes sure that the server obeys one of them.
func placeCap(s *dialect.Scanner, root int, fields []dialect.CapField) {
	preferred, eitherObeyed := s.Route.Server.ChatCap(s.Model)
	obeyed := slices.ContainsFunc(fields, func(field dialect.CapField) bool {
		return !field.Null && (field.Name == preferred || eitherObeyed && field.Name != llamaCap)
	})
	preferredAt := slices.IndexFunc(fields, func(field dialect.CapField) bool { return field.Name == preferred })
	otherAt := slices.IndexFunc(fields, func(field dialect.CapField) bool { return field.Name != llamaCap && !field.Null })
	switch {
	case obeyed:
	case preferredAt >= 0:
		fields[preferredAt].Null = false
	case otherAt >= 0:
		// Adding a field would not do: some servers reject the two together.
		fields[otherAt] = fields[otherAt].Renamed(preferred)
	default:
		s.UseCap(dialect.CapField{Slot: wire.Insert(s.Body(), root, capKeys[preferred], "")})
	}
	for _, field := range fields {
		if !field.Null {
			s.UseCap(field)
		}
	}
}

func readOption(s *dialect.Scanner, name string) {
	switch name {
	case "n", "best_of", "n_cmpl":
		s.ReadAnswers()
	case "tools", "functions":
		openai.ReadTools(s)
	case "response_format":
		openai.ReadFormat(s)
	case "reasoning", "thinking":
		openai.ReadReasoning(s)
	case "prediction":
		s.ReadUncappedOutput()
	case "modalities":
		s.ReadModalities()
	case "audio":
		s.Reach.OutputAudio = s.Present() || s.Reach.OutputAudio
	case "service_tier":
		s.Reach.ServiceTier = string(s.Word())
	case "cache_control":
		s.ReadCacheControl()
	case "background", "deferred":
		s.RefuseBackground()
	case "extra_body", "providerOptions":
		readVendorOptions(s)
	default:
		s.HostedIfPresent(name)
	}
}

// readStreamOptions gives the place of include_usage, and whether it is already true.
func readStreamOptions(s *dialect.Scanner) (slot wire.Slot, asked bool) {
	const key = `"include_usage":`
	if kind := s.Kind(); kind != '{' {
		if slot = (wire.Slot{Span: s.Value(), Before: "{" + key, After: "}"}); kind != 'n' {
			s.Invalid("must be an object")
		}
		return slot, false
	}
	slot = wire.Insert(s.Body(), s.Offset(), key, "")
	for range s.Members(streamNames) {
		start := s.Offset()
		asked = s.Bool()
		slot = wire.Slot{Span: wire.Span{Start: start, End: s.End()}}
	}
	return slot, asked
}

func readMessage(s *dialect.Scanner) {
	for name := range s.Members(messageNames) {
		switch name {
		case "content", "images":
			openai.ReadContent(s)
		case "audio":
			s.Reach.InputAudio = s.ReadContext(dialect.Audio) || s.Reach.InputAudio
		case "cache_control":
			s.ReadCacheControl()
		}
	}
}

// readVendorOptions reads the options of Gemini's compatible endpoint and of Vercel's gateway.
func readVendorOptions(s *dialect.Scanner) {
	for name := range s.Members(vendorNames) {
		switch name {
		case "cachedContent":
			s.ReadContext(dialect.CachedContent)
		case "thinkingBudget":
			s.ReadThinkingBudget()
		case "models", "tools":
			s.HostedIfPresent(name)
		default:
			readVendorOptions(s)
		}
	}
}

// count has the texts and the documents counted as a Responses call, since Chat has no counting route.
func count(request *dialect.Request) *dialect.CountCall {
	texts, documents := request.Parts()
	if !request.Route.Server.FreeRoutes || len(texts)+len(documents) == 0 {
		return nil
	}
	body := dialect.Body{
		[]byte(`{"model":`), wire.Quote(request.Model),
		[]byte(`,"input":[{"role":"user","content":[{"type":"input_text","text":"."}`),
	}
	add := func(opening string, value wire.Span) {
		body = append(body, []byte(opening), value.Of(request.Body()), []byte("}"))
	}
	for _, text := range texts {
		add(`,{"type":"input_text","text":`, text)
	}
	for _, document := range documents {
		switch {
		case document.ID.Len() > 0:
			add(`,{"type":"input_file","file_id":`, document.ID)
		case document.Data.Len() > 0:
			add(`,{"type":"input_file","filename":"document.pdf","file_data":`, document.Data)
		default:
			return nil
		}
	}
	path := strings.TrimSuffix(request.Path(), "chat/completions") + "responses/input_tokens"
	return &dialect.CountCall{Path: path, Body: append(body, []byte("]}]}")), Partial: true}
}

var replyPaths = openai.Paths{
	"":             (*openai.Reply).EndEvent,
	"model":        (*openai.Reply).Name,
	"service_tier": (*openai.Reply).Tier,
	"error":        (*openai.Reply).Fail,
	"x_groq.error": (*openai.Reply).Fail,

	"choices":       (*openai.Reply).Answer,
	"choices.error": (*openai.Reply).Fail,
	"choices.finish_reason": func(r *openai.Reply, reason wire.Value) {
		if reason.Is("error") {
			r.Fail(reason)
		} else if reason.Size > 0 {
			r.Finish(reason)
		}
	},
}.Under(openai.Paths{
	"content":                              (*openai.Reply).Text,
	"content.text":                         (*openai.Reply).Text,
	"content.thinking.text":                (*openai.Reply).Text,
	"reasoning":                            (*openai.Reply).Text,
	"reasoning_content":                    (*openai.Reply).Text,
	"refusal":                              (*openai.Reply).Text,
	"tool_calls.function.name":             (*openai.Reply).Text,
	"tool_calls.function.arguments":        (*openai.Reply).Text,
	"tool_calls.custom.input":              (*openai.Reply).Text,
	"function_call.arguments":              (*openai.Reply).Text,
	"images":                               (*openai.Reply).Output,
	"audio":                                (*openai.Reply).Output,
	"audio.transcript":                     (*openai.Reply).Text,
	"provider_metadata.gateway.cost":       nil, // to be concealed
	"provider_metadata.gateway.marketCost": nil,
	"audio.id":                             func(r *openai.Reply, id wire.Value) { r.Create(dialect.Audio, id) },
}, "choices.delta", "choices.message").Under(openai.UsagePaths, "usage", "x_groq.usage", "choices.usage")
