// Finds functions by name, and measures how much of a profile passes through them.

/** @import { Func } from "./profile.js" */
/** @import { Stack } from "./stacks.js" */

/**
 * C++ names are full of the characters that patterns use, so plain text is the default.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
export function matcherOf(query) {
  const inner = query.slice(1, -1);
  if (isExact(query)) return (name) => name === inner;
  if (inner && query === `/${inner}/`) {
    const pattern = new RegExp(inner, "i");
    return (name) => pattern.test(name);
  }
  const part = query.toLowerCase();
  return (name) => name.toLowerCase().includes(part);
}

/**
 * Throws SyntaxError for a malformed pattern.
 * @param {string} query part of a name, a "whole name" or a /regular expression/
 * @param {Iterable<Func>} funcs
 * @returns {Set<Func> | null} null when nothing is searched for
 */
export function search(query, funcs) {
  if (!query.trim()) return null;
  const matches = matcherOf(query.trim());
  return new Set([...funcs].filter((func) => matches(func.name)));
}

/**
 * The query for one name alone, which picks that function.
 * @param {string} name
 */
export function exactQuery(name) {
  return `"${name}"`;
}

/** @param {string} query */
export function isExact(query) {
  return /^".+"$/s.test(query.trim());
}

/**
 * A stack counts once, however many of its frames match.
 * @param {Stack[]} stacks
 * @param {Set<Func>} matches
 */
export function matchedStacks(stacks, matches) {
  return stacks.filter((stack) => stack.frames.some((frame) => matches.has(frame.func)));
}
