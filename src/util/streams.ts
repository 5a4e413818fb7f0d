import type { Readable } from "node:stream";

/**
 * Gathers a stream into one buffer. `done` gets `undefined` as soon as more than `limit` bytes have come, and the rest
 * is read and dropped. It is not called if the stream breaks. Giving the `length` saves the wait for the stream's end.
 */
export function gather(stream: Readable, limit: number, done: (body?: Buffer) => void, length?: number): void {
  let chunks: Buffer[] | undefined = [];
  let size = 0;
  const finish = () => {
    const all = chunks;
    chunks = undefined;
    if (all) done(size > limit ? undefined : all.length === 1 ? all[0] : Buffer.concat(all));
  };
  stream.on("data", (chunk: Buffer) => {
    chunks?.push(chunk);
    if ((size += chunk.length) === length || size > limit) finish();
  });
  if (length === undefined) stream.on("end", finish);
}
