package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/width"

	"github.com/masu/masu"
)

func plan(p *masu.Plan) shape {
	return object(
		optional("limits", limits(&p.Limits).then(func(n node) {
			if isNull(n.Node) {
				n.fail("there are none, so the plan would allow everything; indent them below, or write {} to mean that")
			}
		}), "The plan's limits, by name. All apply together."),
		optional("models", someOf(&p.Models, modelName), "The only models allowed. A * matches any run of characters."),
		optional("fallback", fallbacks(&p.Fallbacks), "For each model or pattern, the cheaper model to use when a limit refuses it."),
		optional("hosted_tools", object(
			required("hold_usd", money(&p.HostedToolsHold).check(func() error {
				if p.HostedToolsHold == 0 {
					return errors.New("this must be above zero; to refuse hosted tools, leave hosted_tools out")
				}
				return nil
			}), "What is held for the tools, on top of the tokens."),
		), "Admits calls whose cost has no bound, such as web search."),
		optional("shortening", oneOf(&p.RefuseShortening, []string{"allow", "refuse"}, false, true),
			"Whether an output cap that the user cannot afford is lowered, or the call refused."),
		optional("message", message(&p.Messages), "Your own words for a used-up limit. {resets_at} stands for the time."),
		optional("upgrade_url", link(&p.UpgradeURL), "Where a user can get a bigger plan."),
	).then(func(n node) {
		if isNull(n.Node) {
			n.fail("the plan is empty; indent its limits below it, or write {} for a plan with no limits")
		}
	})
}

var (
	oneName       = regexp.MustCompile(`^[\w*@/.~][!-+\--~]*$`)
	errNotOneName = errors.New("is not one name in ASCII, so no call would match it; write a list as [a, b], and * for any other characters")
)

// modelName is the name of a model or a provider, or a pattern of them.
func modelName(into *string) shape {
	return scalar(into, aName, func(text string) (string, error) {
		if !oneName.MatchString(text) {
			return "", errNotOneName
		}
		return text, nil
	})
}

func fallbacks(into *[]masu.Fallback) shape {
	return mapOf(func(from string) shape {
		var to string
		return modelName(&to).then(func(n node) {
			if !oneName.MatchString(from) {
				n.fail("the key %v", errNotOneName)
			}
			*into = append(*into, masu.Fallback{From: from, To: to})
		})
	})
}

// message is one text for everyone, or one for each language.
func message(into *map[masu.Language]string) shape {
	var english, japanese string
	one := text(&english)
	each := object(optional("en", one, "In English."), optional("ja", text(&japanese), "In Japanese."))
	read := func(n node) {
		if n.Kind == yaml.MappingNode {
			each.read(n)
		} else {
			one.read(n)
		}
		*into = map[masu.Language]string{masu.English: english, masu.Japanese: japanese}
	}
	return shape{read, func() schema { return schema{"anyOf": []schema{aString, each.schema()}} }}
}

func link(into *string) shape {
	return scalar(into, aString, func(text string) (string, error) {
		if !slices.ContainsFunc([]string{"https://", "http://", "/"}, func(start string) bool { return strings.HasPrefix(text, start) }) {
			return "", errors.New("is not a link; begin it with https:// or /")
		}
		return text, nil
	})
}

// limits keeps the file's order, which is the order that users see.
func limits(into *[]masu.Limit) shape {
	return mapOf(func(name string) shape {
		l := masu.Limit{Name: name}
		return limit(&l).then(func(node) { *into = append(*into, l) })
	})
}

func limit(l *masu.Limit) shape {
	var units []string
	var oneUnit []schema
	unit := func(u masu.Unit, help string) field {
		oneUnit = append(oneUnit, schema{"required": []string{u.String()}})
		return optional(u.String(), amount(&l.Amount, u).then(func(node) { l.Unit, units = u, append(units, u.String()) }), help)
	}
	periods := []masu.Period{masu.PerMinute, masu.PerHour, masu.PerDay, masu.PerWeek, masu.PerMonth, masu.PerBillingMonth}
	var periodNames []string
	for _, period := range periods {
		periodNames = append(periodNames, period.String())
	}
	fields := object(
		unit(masu.Requests, "How many requests."),
		unit(masu.USD, "How many US dollars."),
		unit(masu.Tokens, "How many tokens, input and output together."),
		unit(masu.Concurrent, "How many calls at once. It has no window."),
		optional("per", oneOf(&l.Per, periodNames, periods...), "The calendar window."),
		optional("rolling", duration(&l.Rolling, "1s", "366d"), "A sliding window, such as 5h."),
		optional("by", splits(&l.By), "What splits the counter: user, plan, model, provider or metadata keys. [] is one counter for all."),
		optional("when", conditions(&l.When), "The calls that it applies to: values or * patterns for the same dimensions."),
		optional("count", oneOf(&l.CountAccepted, []string{"answered", "accepted"}, false, true),
			"accepted keeps a request counted even if the provider fails."),
		optional("shadow", flag(&l.Shadow), "Count and report, but never refuse."),
	)
	return fields.with(schema{"oneOf": oneUnit}).then(func(n node) {
		switch {
		case len(units) == 0:
			n.fail("the limit has no amount; add requests, usd, tokens or concurrent")
		case len(units) > 1:
			n.fail("a limit has one unit; make separate limits of %s", strings.Join(units, " and "))
		}
	})
}

func splits(into *[]string) shape {
	return list(into, func(name *string) shape { return scalar(name, aName, dimension) }).then(func(n node) {
		if isNull(n.Node) {
			n.fail("the value is missing; write [user] for a counter each, or [] for one counter for all")
		}
	})
}

func conditions(into *map[string][]string) shape {
	return mapOf(func(key string) shape {
		name, err := dimension(key)
		value := text
		if name == "model" || name == "provider" {
			value = modelName
		}
		var patterns []string
		return someOf(&patterns, value).then(func(n node) {
			switch {
			case err != nil:
				n.fail("this %v", err)
			case (*into)[name] != nil:
				n.fail("%s is given twice; keep one", name)
			case *into == nil:
				*into = map[string][]string{name: patterns}
			default:
				(*into)[name] = patterns
			}
		})
	})
}

// dimension keeps a near miss from being taken for a metadata key, which no call would have.
func dimension(name string) (string, error) {
	for _, builtIn := range []string{"user", "plan", "model", "provider"} {
		switch plainWord(name) {
		case builtIn:
			return builtIn, nil
		case builtIn + "s":
			return "", errors.New("would be read as a metadata key; did you mean " + builtIn + "?")
		}
	}
	if name == "" || strings.ContainsAny(width.Fold.String(name), ",、[] ") {
		return "", errors.New("is not one name; write a list such as [user, model]")
	}
	return name, nil
}

// checkPolicy judges what the plans say together.
func (c *Config) checkPolicy(r *reader) {
	names := slices.Sorted(maps.Keys(c.Policy.Plans))
	known := func(name string, path ...string) {
		if len(names) > 0 && !slices.Contains(names, name) {
			r.failAt(path, quote(name)+" is not a plan; "+suggest(name, names))
		}
	}
	if c.Policy.DefaultPlan != "" {
		known(c.Policy.DefaultPlan, "default_plan")
	} else if len(names) > 1 {
		r.failAt([]string{"plans"}, "there are several plans, so add default_plan at the top level, naming one of "+strings.Join(names, ", "))
	}
	if c.Identity.Anonymous != nil {
		known(c.Identity.Anonymous.Plan, "auth", "anonymous", "plan")
	}
	// A limit whose condition no call can meet would never refuse one.
	checkConditions := func(limits []masu.Limit, path ...string) {
		for _, l := range limits {
			for _, name := range l.When["plan"] {
				if !strings.Contains(name, "*") {
					known(name, slices.Concat(path, []string{l.Name, "when"})...)
				}
			}
			for _, name := range l.When["provider"] {
				if meant := c.providerMistakenFor(name); meant != "" {
					r.failAt(slices.Concat(path, []string{l.Name, "when"}), quote(name)+" is not the provider of any upstream; did you mean "+meant+"?")
				}
			}
		}
	}
	checkConditions(c.Policy.Limits, "limits")
	for _, name := range names {
		checkConditions(c.Policy.Plans[name].Limits, "plans", name, "limits")
	}
	if fault, ok := errors.AsType[*masu.PolicyError](c.Policy.Validate()); ok && len(r.faults) == 0 {
		r.failAt(fault.Path, fault.Problem)
	}
}
