// A small MCP Apps host, which runs in the browser. It renders the app of the first tool that has one.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  PostMessageTransport,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const HOST = { name: "patchbay-test-host", version: "1" };
const capabilities = { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } } };

/** Resolves, once the app has its tool's result, to what the host was given. */
globalThis.showApp = async ({ url, headers, mode }) => {
  const client = new Client(HOST, { capabilities, versionNegotiation: { mode } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  const { tools } = await client.listTools();
  const tool = tools.find(getToolUiResourceUri);
  const { contents } = await client.readResource({ uri: getToolUiResourceUri(tool) });
  const result = await client.callTool({ name: tool.name, arguments: {} });

  const frame = document.querySelector("iframe");
  const bridge = new AppBridge(client, HOST, { serverTools: {}, serverResources: {} });
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = contents[0].text;
  await initialized;
  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(result);
  return { tool: tool.name, contents, time: result.structuredContent.time, era: client.getProtocolEra() };
};
