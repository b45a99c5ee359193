// Keeps the files that the page has fetched, so that Back shows what was there: a recording or a
// snapshot cannot be asked for twice, and a range only while the program lives.

import { request } from "./server.js";

/** @import { Query } from "./server.js" */

const MAX_KEPT_BYTES = 64 * 2 ** 20;
/** Beyond the time that it records for. Naming a large program's functions can take a minute. */
const ANSWER_SECONDS = 120;

/** One fetch of a view's files. Each entry of the browser's history refers to one. */
export class Take {
  #controller = new AbortController();
  startMs = performance.now();
  isPending = true;
  bytes = 0;
  /** @type {Map<string, Blob>} Its files of the past, which stand in for a request that fails. */
  pastFiles = new Map();

  /**
   * @param {string} name for its downloads
   * @param {string} route
   * @param {Query[]} queries
   * @param {(key: string) => Blob | undefined} findKept
   */
  constructor(name, route, queries, findKept) {
    this.name = name;
    this.queries = queries;
    this.seconds = Number(queries[0].seconds ?? 0);
    this.files = this.#fetch(route, findKept);
  }

  /**
   * @param {string} route
   * @param {(key: string) => Blob | undefined} findKept
   */
  async #fetch(route, findKept) {
    const limits = { seconds: this.seconds + ANSWER_SECONDS, signal: this.#controller.signal };
    const fetchFile = async (/** @type {Query} */ query) => {
      const key = JSON.stringify([route, query]);
      const file = await request(route, query, limits).catch(
        (error) => findKept(key) ?? Promise.reject(error),
      );
      if ("to" in query) this.pastFiles.set(key, file);
      return file;
    };
    try {
      const files = await Promise.all(this.queries.map(fetchFile));
      this.bytes = files.reduce((sum, file) => sum + file.size, 0);
      return files;
    } finally {
      this.isPending = false;
    }
  }

  cancel() {
    this.#controller.abort();
  }
}

export class Takes {
  /** @type {Map<number, Take>} Oldest first. */
  #takes = new Map();

  /** @param {number} id */
  get(id) {
    return this.#takes.get(id);
  }

  /**
   * Cancels the fetches that it supersedes. A recording goes on until another begins.
   * @param {number} id
   * @param {string} name
   * @param {string} route
   * @param {Query[]} queries
   */
  begin(id, name, route, queries) {
    const take = new Take(name, route, queries, (key) =>
      [...this.#takes.values()].findLast((each) => each.pastFiles.has(key))?.pastFiles.get(key),
    );
    for (const [otherId, other] of this.#takes) {
      if (other.isPending && (take.seconds || !other.seconds)) this.forget(otherId);
    }
    this.#makeRoom();
    this.#takes.set(id, take);
    take.files.catch(() => this.#takes.get(id) === take && this.forget(id));
    return take;
  }

  /** @param {number} id */
  forget(id) {
    this.#takes.get(id)?.cancel();
    this.#takes.delete(id);
  }

  /** Recordings go last. */
  #makeRoom() {
    const done = [...this.#takes].filter(([, take]) => !take.isPending);
    done.sort(([, a], [, b]) => Math.sign(a.seconds) - Math.sign(b.seconds));
    let bytes = done.reduce((sum, [, take]) => sum + take.bytes, 0);
    for (const [id, take] of done) {
      if (bytes <= MAX_KEPT_BYTES) break;
      bytes -= take.bytes;
      this.forget(id);
    }
  }
}
