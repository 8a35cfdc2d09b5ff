// Calls masu with each SDK on its default settings, plain and streamed, until the plan's
// two calls are used and two more are refused. Prints what happened as JSON.
import { AsyncLocalStorage } from "node:async_hooks";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";

const [url, apiKey] = process.argv.slice(2);
const model = "m";
const messages = [{ role: "user", content: "Hi" }];

const current = new AsyncLocalStorage();
const realFetch = globalThis.fetch;
globalThis.fetch = (...request) => {
  current.getStore().attempts++;
  return realFetch(...request);
};
globalThis.AI_SDK_LOG_WARNINGS = false;

async function join(stream, textOf) {
  let text = "";
  for await (const chunk of await stream) text += textOf(chunk) ?? "";
  return text;
}

function vercel(modelFor) {
  return async (headers, stream) => {
    const options = { model: modelFor(headers), prompt: "Hi" };
    if (!stream) return (await generateText(options)).text;
    return join(streamText({ ...options, onError() {} }).fullStream, (part) => {
      if (part.type === "error") throw part.error;
      return part.text;
    });
  };
}

const openai = (defaultHeaders) => new OpenAI({ baseURL: `${url}/openai/v1`, apiKey, defaultHeaders });

const sdks = {
  async "openai-chat"(headers, stream) {
    const reply = await openai(headers).chat.completions.create({ model, messages, stream });
    return stream ? join(reply, (chunk) => chunk.choices[0].delta.content) : reply.choices[0].message.content;
  },
  async "openai-responses"(headers, stream) {
    const reply = await openai(headers).responses.create({ model, input: "Hi", stream });
    return stream ? join(reply, (event) => event.delta) : reply.output_text;
  },
  async anthropic(defaultHeaders, stream) {
    const client = new Anthropic({ baseURL: `${url}/claude`, apiKey, defaultHeaders });
    const request = { model, messages, max_tokens: 1024 };
    return stream ? client.messages.stream(request).finalText() : (await client.messages.create(request)).content[0].text;
  },
  async google(headers, stream) {
    const { models } = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: `${url}/gemini`, headers } });
    const request = { model, contents: "Hi" };
    return stream ? join(models.generateContentStream(request), (chunk) => chunk.text) : (await models.generateContent(request)).text;
  },
  "vercel-chat": vercel((headers) => createOpenAI({ baseURL: `${url}/openai/v1`, apiKey, headers }).chat(model)),
  "vercel-responses": vercel((headers) => createOpenAI({ baseURL: `${url}/openai/v1`, apiKey, headers })(model)),
  "vercel-anthropic": vercel((headers) => createAnthropic({ baseURL: `${url}/claude/v1`, apiKey, headers })(model)),
  "vercel-google": vercel((headers) => createGoogleGenerativeAI({ baseURL: `${url}/gemini/v1beta`, apiKey, headers })(model)),
};

const both = (each) => Promise.all([false, true].map((stream) => each(stream, { attempts: 0 })));

async function exercise([name, ask]) {
  const headers = { "Masu-User": name, "Masu-Plan": "two-calls" };
  const call = (stream, count) => current.run(count, () => ask(headers, stream));

  const texts = await both(call);
  const refusals = await both(async (stream, count) => {
    try {
      return { details: await call(stream, count) };
    } catch (thrown) {
      const error = thrown.lastError ?? thrown;
      const details = error.responseBody ?? JSON.stringify(error.error) ?? error.message;
      const delay = error.responseHeaders?.["retry-after-ms"];
      return { error: error.constructor.name, status: error.status ?? error.statusCode, details, delay, ...count };
    }
  });
  return [name, { texts, refusals }];
}

console.log(JSON.stringify(Object.fromEntries(await Promise.all(Object.entries(sdks).map(exercise)))));
