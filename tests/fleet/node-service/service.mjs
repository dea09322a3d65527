// A service with nothing of ours in it: the Vercel AI SDK, and OpenTelemetry's own exporter.
// Arguments: the model's base URL, then a prompt for each call. Prints each call's trace id.
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, tool } from "ai";
import { z } from "zod";

const [baseURL, ...prompts] = process.argv.slice(2);
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "node-agent" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();

const model = createOpenAI({ baseURL, apiKey: "unused" }).chat("gpt-4o-mini");
const inputSchema = z.object({ path: z.string(), search: z.string(), replacement: z.string() });

for (const prompt of prompts) {
  await provider.getTracer("app").startActiveSpan("agent.run", async (run) => {
    await generateText({
      model,
      prompt,
      tools: { search_replace: tool({ inputSchema }) },
      maxOutputTokens: 64,
      maxRetries: 0,
      experimental_telemetry: { isEnabled: true },
    }).catch((error) => console.error(error.name));
    console.log(run.spanContext().traceId);
    run.end();
  });
}
await provider.shutdown();
