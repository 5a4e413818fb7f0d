/**
 * UTF-8 held one byte to a character (latin1). Such a string is sliced and joined without a copy, and is read from and
 * written to a socket without transcoding, so what arrived is what leaves.
 */
export type Bytes = string;

const NOT_ASCII = /[\u0080-\uffff]/;

export const toBytes = (text: string): Bytes => (NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text);

export const toText = (bytes: Bytes): string =>
  NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;

/** Raw line breaks in JSON are only spacing, but they would end a stdio or SSE frame. */
export const oneLine = (json: Bytes): Bytes =>
  json.includes("\n") || json.includes("\r") ? json.replace(/[\r\n]/g, " ") : json;

/** A copy to keep: a slice would keep the whole message that it came from alive. */
export const detached = (bytes: Bytes): Bytes => Buffer.from(bytes, "latin1").toString("latin1");
