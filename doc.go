// Package masu gives each user of an application a plan of requests, tokens and dollars,
// and keeps the count exact under any concurrency.
//
// A [Limiter] judges calls by a [Policy] and keeps its counters in a [Store].
// [Limiter.Consume] checks and counts a call in one step. When the cost is known only afterwards,
// [Limiter.Reserve] holds an upper bound, and [Limiter.Settle] replaces it with the real amount.
//
// A refusal is a result, found in the [Decision]. An error means bad input or a broken store.
//
// # What to read
//
// An application needs [New], [Policy], [Call], [Decision] and [Money], and for its operators
// [User] and [Credit]. Reports read the ledger with [TallyQuery] and [Tally].
//
// The rest is for the authors of stores: [Store], and the [Reservation], [Change], [Receipt],
// [Counter], [Hold], [Note] and [Item] that it takes and gives.
package masu
