// Turns a gzipped pprof file into samples with named stacks.

import { formatValue, NS_PER_SECOND } from "./format.js";
import { Message } from "./protobuf.js";

/**
 * @typedef {object} Func A function. Equal ones are one object, even across profiles.
 * @property {string} name
 * @property {string} module the file's base name, [runtime], or empty for a marker such as [lost]
 *
 * @typedef {object} Frame
 * @property {Func} func
 * @property {string} file
 * @property {number} line
 * @property {boolean} inlined
 *
 * @typedef {object} Sample
 * @property {Frame[]} frames root first
 * @property {number[]} values one for each sample type
 * @property {Map<string, string>} labels
 *
 * @typedef {{ name: string, unit: string }} SampleType
 *
 * @typedef {object} Profile
 * @property {SampleType[]} sampleTypes
 * @property {string} defaultSampleType
 * @property {Sample[]} samples
 * @property {string[]} comments
 * @property {string} mainModule
 * @property {number} unixSeconds
 * @property {number} durationSeconds
 */

// Field numbers of profile.proto.
const PROFILE = {
  sampleType: 1,
  sample: 2,
  mapping: 3,
  location: 4,
  function: 5,
  string: 6,
  time: 9,
  duration: 10,
  comment: 13,
  defaultSampleType: 14,
};
const VALUE_TYPE = { type: 1, unit: 2 };
const SAMPLE = { location: 1, value: 2, label: 3 };
const LABEL = { key: 1, string: 2, number: 3 };
const MAPPING = { id: 1, file: 5 };
const LOCATION = { id: 1, mapping: 2, line: 4 };
const LINE = { function: 1, line: 2 };
const FUNCTION = { id: 1, name: 2, file: 4 };

/** The mapping of the frames that are not machine code. */
const OWN_MAPPING = "[pprofd]";

/** @type {Map<string, Func>} */
const funcs = new Map();

/**
 * @param {string} name
 * @param {string} module
 */
export function internFunc(name, module) {
  const key = `${module}/${name}`;
  const func = funcs.get(key) ?? { name, module };
  funcs.set(key, func);
  return func;
}

/**
 * @param {string} name a function's
 * @param {string} mapping the base name of its mapping
 */
function moduleOf(name, mapping) {
  if (mapping !== OWN_MAPPING) return mapping;
  return /^\[.*\]$/.test(name) ? "" : "[runtime]";
}

/**
 * @template T
 * @param {Map<number, T>} table
 * @param {number} id
 */
function lookUp(table, id) {
  const entry = table.get(id);
  if (entry === undefined) throw new Error(`nothing has the id ${id}`);
  return entry;
}

/**
 * Sorts the top-level fields, which may come in any order and refer to each other.
 * @param {Message} message
 */
function readTables(message) {
  /** @type {Record<number, Message[]>} */
  const messages = {};
  /** @type {Record<number, number[]>} */
  const integers = {};
  /** @type {string[]} */
  const strings = [];
  while (message.next()) {
    const { field } = message;
    if (field < PROFILE.string) (messages[field] ??= []).push(message.message());
    else if (field === PROFILE.string) strings.push(message.string());
    else if (Object.values(PROFILE).includes(field)) message.integers((integers[field] ??= []));
    else message.skip();
  }
  return {
    messages: (/** @type {number} */ field) => messages[field] ?? [],
    integers: (/** @type {number} */ field) => integers[field] ?? [],
    text: (index = 0) => strings[index] ?? "",
  };
}

/** @typedef {ReturnType<typeof readTables>} Tables */

/** @param {Tables} tables */
function readModules({ messages, text }) {
  const mappings = messages(PROFILE.mapping).map((mapping) => mapping.scalars());
  const baseName = (/** @type {string} */ path) => path.slice(path.lastIndexOf("/") + 1);
  return new Map(mappings.map((field) => [field(MAPPING.id), baseName(text(field(MAPPING.file)))]));
}

/**
 * @param {Tables} tables
 * @param {Map<number, string>} modules
 * @returns {Map<number, Frame[]>} each location's frames, innermost first
 */
function readLocations({ messages, text }, modules) {
  const records = messages(PROFILE.function).map((record) => record.scalars());
  const functions = new Map(records.map((field) => [field(FUNCTION.id), field]));
  /** @type {Map<number, Frame[]>} */
  const locations = new Map();
  for (const location of messages(PROFILE.location)) {
    let id = 0;
    let module = "";
    /** @type {ReturnType<Message["scalars"]>[]} */
    const lines = [];
    while (location.next()) {
      if (location.field === LOCATION.id) id = location.integer();
      else if (location.field === LOCATION.mapping) module = modules.get(location.integer()) ?? "";
      else if (location.field === LOCATION.line) lines.push(location.message().scalars());
      else location.skip();
    }
    const frames = lines.map((line, index) => {
      const field = lookUp(functions, line(LINE.function));
      const name = text(field(FUNCTION.name));
      return {
        func: internFunc(name, moduleOf(name, module)),
        file: text(field(FUNCTION.file)),
        line: line(LINE.line),
        inlined: index < lines.length - 1,
      };
    });
    locations.set(id, frames);
  }
  return locations;
}

/**
 * @param {Message} message
 * @param {Tables} tables
 * @returns {[string, string]}
 */
function readLabel(message, { text }) {
  const field = message.scalars();
  const key = text(field(LABEL.key));
  if (field(LABEL.string)) return [key, text(field(LABEL.string))];
  const number = field(LABEL.number);
  return [key, key === "bytes" ? formatValue(number, "bytes") : String(number || "")];
}

/**
 * @param {Message} message
 * @param {Tables} tables
 * @param {Map<number, Frame[]>} locations
 */
function readSample(message, tables, locations) {
  /** @type {Sample} */
  const sample = { frames: [], values: [], labels: new Map() };
  /** @type {number[]} */
  const ids = [];
  while (message.next()) {
    if (message.field === SAMPLE.location) message.integers(ids);
    else if (message.field === SAMPLE.value) message.integers(sample.values);
    else if (message.field === SAMPLE.label)
      sample.labels.set(...readLabel(message.message(), tables));
    else message.skip();
  }
  for (const id of ids) sample.frames.push(...lookUp(locations, id));
  sample.frames.reverse();
  return sample;
}

/**
 * @param {Blob} file
 * @returns {Promise<Profile>}
 */
export async function decodeProfile(file) {
  const plain = new Response(file.stream().pipeThrough(new DecompressionStream("gzip")));
  const tables = readTables(new Message(new Uint8Array(await plain.arrayBuffer())));
  const { messages, integers, text } = tables;
  const modules = readModules(tables);
  const locations = readLocations(tables, modules);
  const sampleTypes = messages(PROFILE.sampleType)
    .map((type) => type.scalars())
    .map((field) => ({ name: text(field(VALUE_TYPE.type)), unit: text(field(VALUE_TYPE.unit)) }));
  const lastType = sampleTypes.at(-1);
  if (!lastType) throw new Error("it has no sample types");
  return {
    sampleTypes,
    defaultSampleType: text(integers(PROFILE.defaultSampleType)[0]) || lastType.name,
    samples: messages(PROFILE.sample).map((sample) => readSample(sample, tables, locations)),
    comments: integers(PROFILE.comment).map((index) => text(index)),
    mainModule: [...modules.values()][0] ?? "",
    unixSeconds: (integers(PROFILE.time)[0] ?? 0) / NS_PER_SECOND,
    durationSeconds: (integers(PROFILE.duration)[0] ?? 0) / NS_PER_SECOND,
  };
}
