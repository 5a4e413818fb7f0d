import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { Fault, messageOf, statusOf } from "../../util/fault.js";

/** Plain text, so that nothing an issuer says can act in the browser. */
const PAGE_HEADERS = {
  "content-type": "text/plain; charset=utf-8",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  connection: "close",
};

/** Tells the user's browser how a login went. `outcome` gives the server's name. */
export async function showOutcome(response: ServerResponse, outcome: Promise<string>): Promise<void> {
  try {
    const server = await outcome;
    response.writeHead(200, PAGE_HEADERS).end(`Patchbay is logged in to ${server}. You can close this page.\n`);
  } catch (error) {
    const { code, message } = Fault.from(error);
    response.writeHead(statusOf(code), PAGE_HEADERS).end(`Patchbay could not log in: ${message}\n`);
  }
}

/** Takes redirects on the port that a client was registered with. Resolves to what frees the port. */
export async function listenForRedirect(port: number, take: (url: string) => Promise<string>): Promise<() => void> {
  const server = createServer(({ url = "" }, response) => {
    if (url.startsWith("/callback?")) void showOutcome(response, take(url));
    else response.writeHead(404, PAGE_HEADERS).end();
  });
  await once(server.listen(port, "127.0.0.1").unref(), "listening").catch((error: unknown) => {
    throw new Fault("unavailable", `cannot listen on the entry's "oauth.callbackPort": ${messageOf(error)}`);
  });
  return () => void server.close();
}
