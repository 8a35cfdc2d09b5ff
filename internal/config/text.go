package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 4 << 20

// These noncharacters, which no text has, stand in for the braces of ${NAME} while the file is parsed,
// so that a reference needs no quotes inside {…} or […].
const (
	openBrace  = "\uFDD0"
	closeBrace = "\uFDD1"
)

var (
	bareReference = regexp.MustCompile(`\$\{(\w+(?::-[^{}\n]*)?)\}`)
	restoreBraces = strings.NewReplacer(openBrace, "{", closeBrace, "}")

	// wideSpacing matches quoted text, which is left alone, and white space that indents a line or touches YAML's punctuation.
	wideSpacing  = regexp.MustCompile(`(?m)"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:^|[-:,\[{])[ \t\x{3000}\x{A0}]+|[ \t\x{3000}\x{A0}]+(?:$|[#\]}])`)
	narrowSpaces = strings.NewReplacer("\u3000", "  ", "\u00A0", " ")
	// tidy ends lines in one way, and drops the zero-width spaces that come with pasted text.
	tidy       = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u200B", "", "\u2060", "", "\uFEFF", "")
	quotedName = regexp.MustCompile(`'[^' ]{2,}'`)
)

// parseYAML reads the file as editors save it, and gives its one document.
func parseYAML(data []byte) (*yaml.Node, *fault) {
	if len(data) > maxFileBytes {
		return nil, &fault{line: 1, problem: fmt.Sprintf("the file is larger than %d MiB", maxFileBytes>>20)}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &fault{line: 1, problem: "the file's encoding cannot be read; save it as UTF-8"}
	}
	text := tidy.Replace(string(data))
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, &fault{line: i + 1, problem: "the text is not UTF-8 (Shift_JIS, perhaps); save the file as UTF-8"}
		}
	}
	text = wideSpacing.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' || match[0] == '\'' {
			return match
		}
		return narrowSpaces.Replace(match)
	})
	text = bareReference.ReplaceAllString(text, "$$"+openBrace+"${1}"+closeBrace)

	loader, err := yaml.NewLoader(bytes.NewBufferString(text), yaml.WithPlugin(tabindent.New()))
	root := &yaml.Node{Line: 1}
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root.Kind != 0 {
			return nil, &fault{line: document.Line, problem: "a second YAML document begins here; remove the ---"}
		}
		root = document.Content[0]
	}
	if !errors.Is(err, io.EOF) {
		return nil, syntaxFault(err, lines)
	}
	return root, nil
}

// syntaxFault words the parser's error, and names what on that line is the likely cause.
func syntaxFault(err error, lines []string) *fault {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &fault{line: 1, problem: "the file is not YAML"}
	}
	f := &fault{line: min(max(failure.Mark.Line, 1), len(lines))}
	// The parser quotes an unknown alias, which may be a secret that begins with a *.
	f.problem = "this is not valid YAML: " + quotedName.ReplaceAllString(failure.Message, "…")
	suspects := lines[f.line-1]
	began := failure.ContextMark.Line
	firstKey, _, _ := strings.Cut(suspects, ":")
	if began == 0 && strings.HasPrefix(failure.Message, "mapping values") && failure.Mark.Column <= utf8.RuneCountInString(firstKey)+1 {
		// A value on the line above has run on into this one.
		began = strings.Count(strings.TrimRight(strings.Join(lines[:f.line-1], "\n"), " \n"), "\n") + 1
	}
	if strings.Contains(failure.Message, "indentation style") {
		suspects += "\t" // The tab may be on an earlier line.
	}
	if began > 0 && began < f.line {
		f.problem += fmt.Sprintf(", in what began on line %d", began)
		suspects += "\n" + lines[began-1]
	}
	f.problem += "; " + likelyMend(suspects)
	return f
}

const straightenQuotes = `replace the curly quotes with straight ones (")`

func likelyMend(text string) string {
	switch {
	case strings.HasPrefix(text, "```"):
		return "remove the Markdown fence"
	case strings.ContainsAny(text, "：，｛｝［］＃"):
		return "replace the full-width punctuation with ASCII"
	case strings.ContainsAny(text, "“”‘’"):
		return straightenQuotes
	case strings.Contains(text, "\t"):
		return "indent with spaces or with tabs, not both"
	case strings.Contains(text, "\u3000"):
		return "replace the full-width spaces with ordinary ones"
	case strings.Contains(text, `\`):
		return "put a value that has backslashes in single quotes"
	}
	return "check the indentation, the brackets and the space after each colon, and quote a value that has any of : # * { } [ ]"
}

func isNull(n *yaml.Node) bool {
	return n.Kind == 0 || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}
