import type { IncomingHttpHeaders } from "node:http";
import { jsonStart } from "../../protocol/json/bytes.js";
import type { ResponseBody } from "./response-body.js";

export interface Response {
  statusCode: number;
  statusText: string;
  headers: IncomingHttpHeaders;
  body: ResponseBody;
  /** The status is 401, and the server refuses the request's session as a whole. */
  sessionRefused?: true;
}

/** How long an exchange may last if no call waits for it. */
export const UNATTENDED_MS = 10_000;

const LONGEST_PAUSE_MS = 300_000;

export const headerOf = ({ headers }: Response, name: string): string => String(headers[name] ?? "");

export const isEventStream = (response: Response): boolean =>
  response.statusCode === 200 && /^text\/event-stream/i.test(headerOf(response, "content-type"));

export const beginsAsJson = (body: Buffer): boolean => jsonStart(body) !== undefined;

/** The pause that a response asks for in milliseconds, up to five minutes. */
export function retryAfter(response: Response): number | undefined {
  const value = headerOf(response, "retry-after");
  // A date is on the server's clock, which may differ from this one.
  const now = Date.parse(headerOf(response, "date")) || Date.now();
  const asked = /^\d+(?:\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - now;
  return Number.isNaN(asked) ? undefined : Math.min(Math.max(asked, 0), LONGEST_PAUSE_MS);
}
