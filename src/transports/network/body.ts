import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Services } from "../services.js";
import { tooLarge } from "../transport.js";
import { headerOf, type Response } from "./network.js";

export const isEventStream = (response: Response): boolean =>
  response.statusCode === 200 && /^text\/event-stream/i.test(headerOf(response, "content-type"));

export function readBody({ body }: Response, services: Services): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  return new Promise((resolve, reject) => {
    body.on("error", reject).on("end", () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)));
    body.on("data", (chunk: Buffer) => {
      if ((size += chunk.length) > services.settings.maxMessage) body.destroy(tooLarge(services.settings));
      else chunks.push(chunk);
    });
  });
}

/** Resolves when the stream ends. */
export async function readEvents(
  { body }: Response,
  services: Services,
  onEvent: (event: EventSourceMessage) => void,
  onRetry?: (ms: number) => void,
): Promise<void> {
  const { maxMessage } = services.settings;
  let unfinished = 0;
  const parser = createParser({
    onRetry,
    onComment: () => (unfinished = 0),
    onEvent: (event) => {
      unfinished = 0;
      if (event.data.length > maxMessage) throw tooLarge(services.settings);
      onEvent(event);
    },
  });
  for await (const chunk of body as AsyncIterable<Buffer>) {
    if (unfinished > maxMessage) throw tooLarge(services.settings);
    unfinished += chunk.length;
    parser.feed(chunk.toString("latin1"));
  }
}
