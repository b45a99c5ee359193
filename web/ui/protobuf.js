// Reads the protocol-buffer wire format, as far as profile.proto uses it.

const VARINT = 0;
const FIXED_64 = 1;
const DELIMITED = 2;
const FIXED_32 = 5;

const utf8 = new TextDecoder();

/** A cursor over one message. After `next`, call exactly one method that consumes the field. */
export class Message {
  #bytes;
  #position = 0;
  #wireType = VARINT;
  field = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** Moves to the next field; false at the end. */
  next() {
    if (this.#position === this.#bytes.length) return false;
    const tag = this.integer();
    this.field = tag >>> 3;
    this.#wireType = tag & 7;
    return true;
  }

  /** A signed 64-bit integer, exact up to 2^53 either side of zero. */
  integer() {
    let low = 0;
    let high = 0;
    for (let shift = 0; shift < 64; shift += 7) {
      const byte = this.#bytes[this.#advance(1)];
      const bits = byte & 0x7f;
      if (shift < 32) low |= bits << shift;
      if (shift === 28) high = bits >> 4;
      if (shift > 32) high |= bits << (shift - 32);
      if (byte === bits) return high * 2 ** 32 + (low >>> 0);
    }
    throw new Error("an integer is too long");
  }

  /**
   * Appends a repeated integer field, packed or not.
   * @param {number[]} values
   */
  integers(values) {
    if (this.#wireType === VARINT) {
      values.push(this.integer());
      return;
    }
    const packed = this.message();
    while (packed.#position < packed.#bytes.length) values.push(packed.integer());
  }

  message() {
    return new Message(this.#delimited());
  }

  string() {
    return utf8.decode(this.#delimited());
  }

  skip() {
    if (this.#wireType === VARINT) this.integer();
    else if (this.#wireType === DELIMITED) this.#delimited();
    else if (this.#wireType === FIXED_64) this.#advance(8);
    else if (this.#wireType === FIXED_32) this.#advance(4);
    else throw new Error(`unknown wire type ${this.#wireType}`);
  }

  /** Reads a whole message of plain integers, indexed by field number. Absent ones are zero. */
  scalars() {
    /** @type {number[]} */
    const values = [];
    while (this.next()) {
      if (this.#wireType === VARINT) values[this.field] = this.integer();
      else this.skip();
    }
    return (/** @type {number} */ field) => values[field] ?? 0;
  }

  #delimited() {
    const start = this.#advance(this.integer());
    return this.#bytes.subarray(start, this.#position);
  }

  /**
   * Returns the position before the move.
   * @param {number} size
   */
  #advance(size) {
    const start = this.#position;
    if (size < 0 || start + size > this.#bytes.length) throw new Error("the data is cut short");
    this.#position += size;
    return start;
  }
}
