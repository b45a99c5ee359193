// Writes pprof files with known contents.

import { gzipSync } from "node:zlib";

function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const integer = (field, value) => Buffer.concat([varint(field << 3), varint(value)]);

function delimited(field, parts) {
  const body = Buffer.concat(parts);
  return Buffer.concat([varint((field << 3) | 2), varint(body.length), body]);
}

/** Numbers keys from `first`, and calls `add` for each new one. */
function numbering(first, add) {
  const ids = new Map();
  return (key) => {
    if (!ids.has(key)) add(key, ids.set(key, first + ids.size).get(key));
    return ids.get(key);
  };
}

/**
 * A sample is `[stack, values, labels]`. A stack reads "main;caller|inlined;libc.so!leaf@a.c:12":
 * root first, each function in the program "app" and at line 1 unless it says otherwise.
 */
export function encodeProfile({ types, samples, comments = [], seconds = 0, defaultType = "" }) {
  const fields = [];
  const add = (field, ...parts) => fields.push(delimited(field, parts));
  const string = numbering(0, (text) => add(6, Buffer.from(text)));
  const mapping = numbering(1, (name, id) =>
    add(3, integer(1, id), integer(5, string(`/opt/${name}`))),
  );
  const func = numbering(1, (text, id) => {
    const [name, file = "src/app.c"] = text.split("@");
    add(5, integer(1, id), integer(2, string(name)), integer(4, string(file)));
  });
  const location = numbering(1, (text, id) => {
    const [, module = "app", names] = /^(?:(.*)!)?(.*)$/.exec(text);
    const lines = names
      .split("|")
      .reverse()
      .map((frame) => {
        const [, name, line = 1] = /^(.*?)(?::(\d+))?$/.exec(frame);
        return delimited(4, [integer(1, func(name)), integer(2, line)]);
      });
    add(4, integer(1, id), integer(2, mapping(module)), ...lines);
  });
  const label = ([key, value]) =>
    delimited(3, [
      integer(1, string(key)),
      typeof value === "string" ? integer(2, string(value)) : integer(3, value),
    ]);

  string("");
  mapping("app");
  for (const type of types)
    add(1, ...type.split("/").map((word, i) => integer(i + 1, string(word))));
  for (const [stack, values, labels = {}] of samples) {
    const locations = stack
      .split(";")
      .reverse()
      .map((text) => varint(location(text)));
    add(
      2,
      delimited(1, locations),
      ...values.map((value) => integer(2, value)),
      ...Object.entries(labels).map(label),
    );
  }
  for (const comment of comments) fields.push(integer(13, string(comment)));
  fields.push(integer(9, 1e18), integer(10, seconds * 1e9), integer(14, string(defaultType)));
  return gzipSync(Buffer.concat(fields));
}
