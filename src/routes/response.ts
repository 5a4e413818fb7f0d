import type { ServerResponse } from "node:http";
import type { Bytes } from "../protocol/bytes.js";

/** How long a client may take nothing of a finished reply. */
const STALL_MS = 30_000;
/** A reply longer than this leaves in slices of this size, with other work in between. */
export const SLICE = 256 * 1024;

/** Ends a response with these bytes. A client that stops reading them is cut off, which frees them. */
export function endWith(response: ServerResponse, pieces: Bytes[]): void {
  let index = 0;
  let at = 0;
  const pump = () => {
    response.cork();
    for (let room = SLICE; index < pieces.length; index++, at = 0) {
      const slice = pieces[index]!.slice(at, at + room);
      at += slice.length;
      room -= slice.length;
      if (!room) {
        response.write(slice, "latin1", (error) => error ?? setImmediate(pump));
        return response.uncork();
      }
      response.write(slice, "latin1");
    }
    response.end();
  };
  response.setTimeout(STALL_MS, () => response.destroy());
  pump();
}

/** The same bound for a reply that was written at once. */
export function watchStall(response: ServerResponse): void {
  if (response.writableLength) response.setTimeout(STALL_MS, () => response.destroy());
}
