declare const brand: unique symbol;

/**
 * UTF-8 held one byte to a character (latin1). Such a string is sliced and joined without a copy, and is read from and
 * written to a socket without transcoding, so what arrived is what leaves. Plain text becomes bytes by `toBytes`.
 */
export type Bytes = { readonly [brand]: true; slice(start?: number, end?: number): Bytes } & string;

/** For a string that holds bytes already, such as an HTTP header. */
export const asBytes = (latin1: string): Bytes => latin1 as Bytes;

/** Joins bytes and ASCII literals. Plain text cannot be put in. */
export function concat(literals: TemplateStringsArray, ...parts: (Bytes | number)[]): Bytes {
  let joined = literals[0]!;
  for (let index = 0; index < parts.length; index++) joined += parts[index] + literals[index + 1]!;
  return asBytes(joined);
}

const NOT_ASCII = /[\u0080-\uffff]/;

export const bytesOf = (buffer: Buffer, start?: number, end?: number): Bytes =>
  asBytes(buffer.toString("latin1", start, end));

export const toBuffer = (bytes: Bytes): Buffer => Buffer.from(bytes, "latin1");

export const toBytes = (text: string): Bytes => (NOT_ASCII.test(text) ? bytesOf(Buffer.from(text)) : asBytes(text));

export const toText = (bytes: Bytes): string => (NOT_ASCII.test(bytes) ? toBuffer(bytes).toString() : bytes);

/** .NET and PowerShell begin a stream with a byte order mark. */
export const withoutByteOrderMark = (line: Buffer): Buffer =>
  line[0] === 0xef && line[1] === 0xbb && line[2] === 0xbf ? line.subarray(3) : line;

const BEFORE_JSON = /^(?:\xef\xbb\xbf)?\s*(?=[{[])/;

/** Where an object or an array begins, if only a byte order mark or spacing stands before it. */
export const jsonStart = (bytes: Buffer): number | undefined =>
  bytes[0] === 0x7b ? 0 : BEFORE_JSON.exec(bytes.toString("latin1", 0, 1000))?.[0].length;

/** Raw line breaks in JSON are only spacing, but they would end a stdio or SSE frame. */
export const oneLine = (json: Bytes): Bytes =>
  json.includes("\n") || json.includes("\r") ? bytesOf(oneLineBuffer(toBuffer(json))) : json;

/** The same for a buffer, which is left as it is. */
export function oneLineBuffer(json: Buffer): Buffer {
  if (!json.includes(0x0a) && !json.includes(0x0d)) return json;
  const line = Buffer.from(json);
  for (let at = 0; at < line.length; at++) if (line[at] === 0x0a || line[at] === 0x0d) line[at] = 0x20;
  return line;
}

/** A copy to keep: a slice would keep the whole message that it came from alive. */
export const detached = (bytes: Bytes): Bytes => bytesOf(toBuffer(bytes));

/** A JSON array of these values. */
export const listBytes = (values: Bytes[]): Bytes => asBytes(`[${values.join(",")}]`);
