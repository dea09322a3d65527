// node call.mjs openai|anthropic whole|streamed: prints the reply, or what the SDK raises.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [sdk, way] = process.argv.slice(2);
const request = { model: process.env.MODEL, max_tokens: 64, messages: [{ role: "user", content: "Edit app.py." }] };
const api = sdk === "openai" ? new OpenAI().chat.completions : new Anthropic().messages;
try {
  if (way === "whole") {
    console.log(JSON.stringify(await api.create(request)));
  } else {
    for await (const event of await api.create({ ...request, stream: true })) console.log(JSON.stringify(event));
  }
} catch (error) {
  if (!(error instanceof OpenAI.APIError || error instanceof Anthropic.APIError)) throw error;
  console.log(`raised ${error.message}`);
}
