#!/bin/sh
echo "checking bootstrap"
