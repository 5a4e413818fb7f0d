import { LocalTransport } from "./in-process/transport.js";
import type { Services } from "./services.js";
import { StdioTransport } from "./stdio/stdio.js";
import type { OpenTransport } from "./transport.js";

export function transportOpener(services: Services): OpenTransport {
  return async (kind, entry, serverLog) => {
    const { launch } = entry;
    if (launch.transport === "stdio") return (receiver) => new StdioTransport(launch, receiver, services, serverLog);
    if (launch.transport === "local") {
      const channel = await launch.open();
      return (receiver) => new LocalTransport(channel, receiver, launch.opened++ * 2 ** 32);
    }
    // These bring undici, which a box with only local servers never loads.
    const [{ Remote }, { HttpTransport }, { SseTransport }] = await Promise.all([
      import("./http/remote.js"),
      import("./http/streamable.js"),
      import("./http/sse.js"),
    ]);
    const Kind = kind === "sse" ? SseTransport : HttpTransport;
    return (receiver) => new Kind(new Remote({ ...entry, launch }, services), receiver);
  };
}
