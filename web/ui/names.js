// Shortens long names so that the method, which is near their end, stays in sight.

import { make } from "./dom.js";

const MAX_WHOLE_LENGTH = 40;
/** Brackets that belong to a name come first, so that they are not taken for a list's. */
const TOKEN = /\boperator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)|\(anonymous namespace\)|->|::|[^]/g;
/** A method of Java, Go or Python. Not `libz.so.1+0x10`, nor a compiler's `f.part.0` or `f.cold`. */
const DOTTED = /^([^\s+]+\.)((?!cold$)[A-Za-z_$<][\w$<>]*)$/;

/**
 * Splits a name before its last part. Lists of arguments become "…" if the name is long.
 * @param {string} name
 * @returns {[scope: string, method: string]} the scope is empty if there is none
 */
export function splitName(name) {
  if (!name.includes("::")) {
    const [, scope = "", method = name] = DOTTED.exec(name) ?? [];
    return [scope, method];
  }
  const keepsLists = name.length <= MAX_WHOLE_LENGTH;
  let text = "";
  let methodAt = 0;
  let depth = 0;
  for (const token of name.match(TOKEN) ?? []) {
    if (depth > 0 && (token === ">" || token === ")")) depth--;
    if (depth === 0 || keepsLists) text += token;
    else if (depth === 1 && !text.endsWith("…")) text += "…";
    if (token === "<" || token === "(") depth++;
    if (token === "::" && depth === 0) methodAt = text.length;
  }
  return depth === 0 ? [text.slice(0, methodAt), text.slice(methodAt)] : ["", name];
}

/** @param {string[]} parts the first is cut before the second is */
function twoPartElement(parts) {
  return make("span", { className: "name" }, ...parts.map((part) => make("span", {}, part)));
}

/**
 * An element whose scope is cut before its method is.
 * @param {string} name
 */
export function nameElement(name) {
  return twoPartElement(splitName(name));
}

/**
 * An element whose directory is cut before its file is.
 * @param {string} path
 */
export function pathElement(path) {
  const fileAt = path.lastIndexOf("/") + 1;
  return twoPartElement([path.slice(0, fileAt), path.slice(fileAt)]);
}
